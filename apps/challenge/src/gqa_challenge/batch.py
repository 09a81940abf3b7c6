"""One batch, as tensors.

Dimensions: B questions, S words, I images, R rows of all images, L labels, W words a label.
"""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

REGIONS = "regions"
BLIND = "blind"  # a stream without rows, for the model that sees nothing


class Rows(NamedTuple):
    """One stream of the batch's images, image after image. Rows past the counts are filler."""

    values: Tensor  # (R, slots) indices of labels, or (R, width) features for regions
    counts: Tensor  # (I,)
    objects: Tensor | None  # (R, k) the objects a row speaks of; only where the recipe has boxes
    boxes: Tensor | None  # (R, 4k) their corners in [0, 1]
    asked_room: int  # room for every question's rows once packed, as R is for every image's


class Batch(NamedTuple):
    words: Tensor  # (B, S) word ids
    lengths: Tensor  # (B,)
    image: Tensor | None  # (B,) each question's image; None when question b is about image b
    answers: Tensor | None  # (B,) only in training
    label_words: Tensor  # (L, W) word ids of every label
    streams: dict[str, Rows]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """The same batch with every tensor changed, always in the same order."""

        def maybe(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else change(tensor)

        streams = {
            name: Rows(change(values), change(counts), maybe(objects), maybe(boxes), room)
            for name, (values, counts, objects, boxes, room) in self.streams.items()
        }
        asked = change(self.words), change(self.lengths), maybe(self.image), maybe(self.answers)
        return Batch(*asked, change(self.label_words), streams)

    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []

        def note(tensor: Tensor) -> Tensor:
            found.append(tensor)
            return tensor

        self.map(note)
        return found
