"""The sizes and options of a MAC branch."""

from dataclasses import dataclass


class MacError(ValueError):
    """A setting or a tensor that a MAC branch cannot work with."""


@dataclass(frozen=True)
class MacConfig:
    """The defaults are the GQA model of stanfordnlp/mac-network."""

    answers: int
    row_width: int
    dim: int = 512
    steps: int = 4
    dropout: float = 0.15
    row_norm: bool = False
    """A LayerNorm after the rows' projection, in place of unit length before it."""
    previous_control: bool = False
    """ICLR 2018: each step's control also depends on the one before."""
    self_attention: bool = False
    """ICLR 2018: the write unit attends over earlier memories."""
    memory_gate: bool = False
    """ICLR 2018: a gate mixes the old memory with the new."""

    def __post_init__(self) -> None:
        for name in ("answers", "row_width", "dim", "steps"):
            if getattr(self, name) < 1:
                raise MacError(f"{name} must be at least 1, not {getattr(self, name)}")
        if not 0 <= self.dropout < 1:
            raise MacError(f"dropout must be from 0 to below 1, not {self.dropout}")
