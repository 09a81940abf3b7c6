"""GQA's five splits, and how large each is beside train."""

from typing import NamedTuple


class Split(NamedTuple):
    name: str
    digit: int  # leads its serial numbers, so an id keeps its split at every size of world
    annotated: bool  # has scene graphs, and image ids of digits alone
    labelled: bool
    drawn_share: float  # its images for each train image, in a drawn world
    real_share: float  # its `_all` questions for each of train's, in GQA

    def images(self, train_images: int, *, real_proportions: bool) -> int:
        share = self.real_share if real_proportions else self.drawn_share
        return max(round(train_images * share), min(train_images, 2))

    def serial(self, index: int) -> str:
        return f"{self.digit}{index:05d}"

    @property
    def id_prefix(self) -> str:
        return "2" if self.annotated else "n"


_REAL_TRAIN = 14_305_356
SPLITS = (
    Split("train", 0, True, True, 1, 1),
    Split("val", 1, True, True, 1 / 6, 2_011_853 / _REAL_TRAIN),
    Split("testdev", 2, False, True, 1 / 30, 172_174 / _REAL_TRAIN),
    Split("test", 3, False, False, 1 / 60, 1_340_048 / _REAL_TRAIN),
    Split("challenge", 4, False, False, 1 / 120, 713_449 / _REAL_TRAIN),
)
