"""The settings of training. This module loads no torch."""

import math
from dataclasses import dataclass

from gqa_parser.errors import ParserError

_LOWEST = {"generated_questions": 0, "steps": 1, "batch_size": 1, "dim": 2, "beam_size": 1}


@dataclass(frozen=True)
class ParserConfig:
    """The parser, which turns a question into a program for the executor."""

    generated_questions: int = 80_000
    """About how many questions to generate from the training graphs, beside the real ones."""
    steps: int = 6_000
    """Optimizer steps of the parser."""
    batch_size: int = 64
    """Questions in each step."""
    learning_rate: float = 6e-3
    """The peak of the parser's learning rate."""
    dim: int = 64
    """The size of word vectors and of each encoder direction. The decoder has twice as much."""
    beam_size: int = 4
    """The most programs that a question gets."""

    def __post_init__(self) -> None:
        for name, lowest in _LOWEST.items():
            if (value := getattr(self, name)) < lowest:
                raise ParserError(f"the parser's {name} must be {lowest} or more, not {value}")
        if not 0 < self.learning_rate < math.inf:
            raise ParserError(
                f"the parser's learning_rate must be above 0, not {self.learning_rate}"
            )
