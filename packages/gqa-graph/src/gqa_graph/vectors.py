"""The one space in which words, labels and answers are compared."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from gqa_graph.config import GraphError


class Vectors(NamedTuple):
    """Only a vector's direction counts. A zero vector stands for something unknown."""

    words: Tensor  # (words, width)
    labels: Tensor  # (labels, width)
    answers: Tensor  # (answers, width)

    def check(self, width: int | None = None) -> None:
        """Raises GraphError unless all three are tables of one width: `width`, if given."""
        wanted = self.words.shape[-1:] if width is None else (width,)
        for name, table in self._asdict().items():
            if table.shape[1:] != wanted:
                raise GraphError(
                    f"the vectors of {name} must be a table with rows of shape {tuple(wanted)}, "
                    f"not {tuple(table.shape)}"
                )


def unit(vectors: Tensor) -> Tensor:
    """Scaled to length 1. A zero vector stays zero and gets no gradient, so it stays unknown."""
    vectors = vectors.float()
    return F.normalize(vectors, dim=-1) * vectors.any(-1, keepdim=True)
