"""What each training step does: its questions, its random numbers and its learning rate.

All three follow from the seed and the step's number, so a resumed run repeats an unbroken one.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gqa_challenge.dataset import Indices
from gqa_challenge.recipe import Recipe
from gqa_challenge.team import Team


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    questions: int
    seed: int

    @property
    def epochs(self) -> int:
        return self.recipe.epochs_for(self.questions)

    @property
    def epoch_steps(self) -> int:
        return -(-self.questions // self.recipe.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.epoch_steps

    def batches(self, epoch: int, team: Team) -> Indices:
        """(steps, this process's share). The last batch is filled up from the first."""
        order = np.random.default_rng([self.seed, epoch]).permutation(self.questions)
        return np.resize(order, (self.epoch_steps, team.size, self.recipe.batch_size // team.size))[
            :, team.rank
        ]

    def dropout_seed(self, step: int, team: Team) -> int:
        return int(np.random.SeedSequence([self.seed, step, team.rank]).generate_state(1)[0])

    def rate(self, step: int, losses: list[float]) -> float:
        """`losses` are the mean training losses of the finished epochs."""
        rate = self.recipe.rate
        if self.recipe.schedule == "one-cycle":
            done, peak = (step + 1) / (self.steps + 1), 0.15
            fall = (1 + math.cos(math.pi * (done - peak) / (1 - peak))) / 2
            return rate * (done / peak if done < peak else fall)
        for before, after in pairwise(losses):
            if before - after < 0.02 and rate > 5e-5:
                rate /= 2
        return rate
