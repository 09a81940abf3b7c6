"""The one training loop of the small networks over the frozen models."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from gqa_engine import parameter_groups, progress, warmup_cosine
from torch import Tensor, nn

logger = logging.getLogger(__name__)

Batch = TypeVar("Batch")


def optimize(
    model: nn.Module,
    batches: Sequence[Batch],
    loss_of: Callable[[Batch], Tensor],
    description: str,
    learning_rate: float,
    weight_decay: float = 0.0,
) -> None:
    """One AdamW step for each batch, on a cosine schedule. It leaves the model in eval mode."""
    optimizer = torch.optim.AdamW(parameter_groups(model), weight_decay=weight_decay, fused=True)
    model.train()
    for step, batch in enumerate(progress(batches, description, len(batches), logger)):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * warmup_cosine((step + 0.5) / len(batches), 0.1)
        with torch.enable_grad():
            torch.autograd.backward(loss_of(batch))
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    model.eval()


def shuffled_batches(rows: int, size: int, epochs: int) -> list[Tensor]:
    """Row indices. The last batch of an epoch may be smaller."""
    orders = (torch.randperm(rows) for _ in range(epochs if rows else 0))
    return [batch for order in orders for batch in torch.split(order, size)]
