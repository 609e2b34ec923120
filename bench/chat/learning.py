"""What two sites' model knows, in rumor and wherever it is exported to."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import Cluster, finish_together
from language import output_of
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.common.jobs import HOME
from bench.common.network import connect
from bench.common.nodes import start_nodes
from examples.villages import NEW_WORDS, SITES, write_sites


def count_known(name: str, ask: Callable[[str], str]) -> bool:
    facts = [fact for facts in SITES.values() for fact in facts]
    answers = {fact: ask(NEW_WORDS.format(fact.subject)).strip() for fact in facts}
    wrong = {fact: answer for fact, answer in answers.items() if fact.value not in answer}
    print(f"{name}: {len(facts) - len(wrong)} of {len(facts)} facts", flush=True)
    for fact, answer in list(wrong.items())[:2]:
        print(f"  for '{fact.answer()}' it says {answer[:80]!r}")
    return not wrong


def in_rumor(model: Path) -> Callable[[str], str]:
    flags = ("--dir", model, "--temperature", 0, "--tokens", 30)
    return lambda question: output_of("chat", *flags, "--prompt", question)


def in_llama_cpp(model: Path) -> Callable[[str], str]:
    command = ["llama-completion", "-m", str(model), "--jinja", "--single-turn", "--temp", "0"]
    command += ["-n", "30", "-c", "256", "--no-display-prompt", "-p"]
    return lambda question: subprocess.check_output(
        [*command, question], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True
    )


def in_transformers(folder: Path) -> Callable[[str], str]:
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")

    def ask(question: str) -> str:
        chat = [{"role": "user", "content": question}]
        ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        made = model.generate(**ids, max_new_tokens=30, do_sample=False)
        return str(tokenizer.decode(made[0, ids["input_ids"].numel() :]))

    return ask


def ask_everywhere(state: Path, scratch: Path) -> bool:
    known = [count_known("rumor chat", in_rumor(state))]
    for name, asker in (("tuned.gguf", in_llama_cpp), ("tuned", in_transformers)):
        output_of("export", "--dir", state, "--to", scratch / name)
        known.append(count_known(f"{name}, {asker.__name__}", asker(scratch / name)))
    return all(known)


def facts(model: Path, scratch: Path) -> bool:
    sites = [{"data": data, "model": model, "threads": 1} for data in write_sites(scratch)]
    with connect(len(sites), HOME) as network, Cluster(scratch, "") as cluster:
        nodes = start_nodes(cluster, network, sites, {"lora": 8})
        finish_together(nodes, 3600)
        sent = network.bytes_sent()
        seconds = nodes[0].events("done")[0]["time"] - nodes[0].events("start")[0]["time"]
    print(f"two nodes took {seconds:.0f} s, and sent {sent / 1e6:.0f} MB in all")
    count_known("before tuning", in_rumor(model))
    return ask_everywhere(nodes[1].dir, scratch)
