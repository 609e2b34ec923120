"""One rank of a site: `torch_ranks.py CASE STORE RANK RANKS SEED OUT CLASS...`."""

import sys

import rumor
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

case, store, rank, ranks, seed, out, *classes = sys.argv[1:]
rank, classes = int(rank), torch.tensor([int(name) for name in classes])
torch.set_num_threads(1)
dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=int(ranks))
centres = torch.randn(6, 8, generator=torch.Generator().manual_seed(1))


def draw(classes, count):
    labels = classes[torch.randint(len(classes), (count,))]
    return centres[labels] + 0.8 * torch.randn(count, 8), labels


def build():
    return torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 6))


def refusal(model, **options):
    try:
        rumor.wrap(torch.optim.SGD(model.parameters()), model, **options)
    except (rumor.Error, TypeError) as error:
        return str(error)


def train(wraps):
    model = DistributedDataParallel(build())
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    node = wraps and rumor.wrap(optimizer, model.module, seed=seed, timeout=120)
    for _ in range(400):
        x, labels = draw(classes if wraps else torch.arange(6), 16 if wraps else 32)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    if node:
        node.finish()
    torch.manual_seed(0)
    x, labels = draw(torch.arange(6), 5000)
    return (model.module(x).argmax(1) == labels).float().mean().item(), model.state_dict()


torch.manual_seed(10 * int(classes[0]) + rank)
if case == "train":
    result = {"pooled": train(False), "wrapped": train(True)}
else:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    result = {
        "fsdp": refusal(FullyShardedDataParallel(build(), device_id=torch.device("cpu"))),
        "fsdp2": refusal(fully_shard(build(), mesh=init_device_mesh("cpu", (int(ranks),)))),
    }
    replicated = DistributedDataParallel(build())
    result["one rank"] = rank or refusal(replicated, timeout=1)
torch.save(result, out)
dist.barrier()
dist.destroy_process_group()
