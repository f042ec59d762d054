"""A training loop in which one rank skips a collective. Run it with `torchrun --nproc-per-node 4 train.py`."""

import torch
import torch.distributed as dist


def load_batch(step: int) -> torch.Tensor:
    is_short = step == 2 and dist.get_rank() == 2
    return torch.ones(0 if is_short else 8)


def train() -> None:
    for step in range(3):
        batch = load_batch(step)
        if len(batch) == 0:
            continue
        dist.all_reduce(batch)


def save(group: dist.ProcessGroup) -> None:
    dist.barrier(group)


dist.init_process_group("gloo")
savers = dist.new_group()
train()
save(savers)
