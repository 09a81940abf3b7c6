"""One training step, and the state that steps change."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gqa_challenge.batch import Batch
from gqa_challenge.hardware import Hardware
from gqa_challenge.model import Model
from gqa_challenge.replay import Replay
from gqa_challenge.team import Team


class Trainer:
    def __init__(self, model: Model, hardware: Hardware, team: Team) -> None:
        self.recipe, device = model.blueprint.recipe, hardware.device
        # DDP's gradient hooks are left out of CUDA graphs.
        replay = hardware.replay and model.replayable and team.size == 1
        self.hardware = replace(hardware, replay=replay)
        self.average = copy.deepcopy(model).to(device).requires_grad_(False)
        self.model = model.to(device).train()
        if replay:
            model.compile_steps()
        self.weights, self.averages = list(model.parameters()), list(self.average.parameters())
        self.network: nn.Module = model
        if team.size > 1:
            # A step of fixed shape uses every weight; another reasoner's may skip some.
            skips = not model.replayable
            self.network = DistributedDataParallel(model, find_unused_parameters=skips)
        self.rate = torch.tensor(self.recipe.rate, device=device)
        groups: list[dict[str, Any]] = [
            {"params": [w for w in self.weights if w.ndim > 1]},
            {"params": [w for w in self.weights if w.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups,
            lr=self.rate,
            weight_decay=self.recipe.weight_decay,
            fused=True,
            capturable=replay,
        )
        self._learn = Replay(self._descend) if replay else self._descend

    def step(self, batch: Batch, rate: float, number: int) -> Tensor:
        """Learns from a batch and returns its loss, which is valid until the next step."""
        self.rate.fill_(rate)
        loss = self._learn(batch)
        # Without this ramp the average of a short run would stay near the random start.
        decay = min(self.recipe.ema, (1 + number) / (10 + number))
        get_ema_multi_avg_fn(decay)(self.averages, self.weights, None)  # type: ignore[no-untyped-call]
        return loss

    def _descend(self, batch: Batch) -> Tensor:
        assert batch.answers is not None
        with self.hardware.autocast():
            logits, _, extra = self.network(batch)
        if self.recipe.loss == "softmax":
            loss = F.cross_entropy(logits, batch.answers, label_smoothing=self.recipe.smoothing)
        else:
            # Sigmoid cross-entropy against a one-hot target, summed over the answers.
            right = logits.gather(1, batch.answers[:, None])
            loss = (F.softplus(logits).sum() - right.sum()) / len(logits)
        torch.autograd.backward(loss if extra is None else loss + extra)
        nn.utils.clip_grad_norm_(self.weights, self.recipe.clip, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()
