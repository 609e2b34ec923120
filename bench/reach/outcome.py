"""What every trial says of a job's end."""

from __future__ import annotations

from harness import Event, Node, finish_together

LIMIT_S = 3600


def finish(nodes: list[Node]) -> Event:
    """Fails unless all save the same file. Returns the founder's `done`."""
    end = finish_together(nodes, LIMIT_S)[0]
    deaths = sum(len(node.events("member", state="dead")) for node in nodes)
    seconds = end["time"] - nodes[0].wait("start")["time"]
    print(
        f"one model after {seconds:.0f} s and {end['exchanges']} rounds:"
        f" accuracy {end.get('accuracy', 0):.2%}, {end['cluster_samples']} samples,"
        f" missing sites {end['missing_sites']}, {deaths} reports of a death"
    )
    for node in nodes:
        for warning in node.events("warning"):
            print(f"  {node.name} warned: {warning['message']}", flush=True)
    return end
