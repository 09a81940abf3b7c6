"""The result of scoring detectors, and its table."""

from dataclasses import asdict, dataclass
from typing import Any

from gqa_detect.metrics import RANKS

Recalls = dict[str, float]
"""By measure, such as "R@50" and "mR@50"."""


@dataclass(frozen=True)
class Versus:
    """The detectors' figure, and the frequency prior's."""

    detectors: float | None
    prior: float | None


@dataclass(frozen=True)
class Rows:
    """One kind of row in the graphs that `detect` gives, hypernyms aside."""

    per_image: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class DetectionScores:
    """Percentages. A figure is None, or a dict empty, where the source or data cannot give it."""

    split: str
    source: str
    images: int
    training_images: int
    """How many of them are training images."""
    exposure: str
    """`held-out`: none is. `out-of-fold`: what read them left them out. Or `trained-on`."""
    object_map: float | None
    naming: Versus
    attribute_map: Versus
    graph_naming: float | None
    """Of the graphs' objects that overlap a true one, the share with its name."""
    rows: dict[str, Rows]
    recalls: dict[str, Recalls | None]
    """By task: "PredCls", "SGCls", "SGDet", and PredCls's baselines "prior" and "boosted prior"."""
    recalls_without_left_right: dict[str, Recalls | None]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def table(self) -> str:
        exposure = {
            "held-out": "none of them a training image",
            "out-of-fold": f"{self.training_images} of them training images, read out of fold",
            "trained-on": f"{self.training_images} of them TRAINED ON: not a held-out score",
        }[self.exposure]
        lines = [f"{self.split}, from {self.source}: {self.images} images, {exposure}"]
        if self.rows:
            lines += [
                "",
                _line("", "detectors", "prior"),
                _line("Object mAP@50", self.object_map),
                _line("Naming", self.naming.detectors, self.naming.prior),
                _line("Attribute mAP", self.attribute_map.detectors, self.attribute_map.prior),
                _line("Naming in the graphs", self.graph_naming),
                "",
                _line("Rows in the graphs", "an image", "precision", "recall"),
                *(_line(f"  {kind}", *asdict(rows).values()) for kind, rows in self.rows.items()),
            ]
        measures = [f"{name}@{rank}" for name in ("R", "mR") for rank in RANKS]
        for title, tasks in (
            ("All predicates", self.recalls),
            ("Without left and right", self.recalls_without_left_right),
        ):
            lines += ["", _line(title, *measures)]
            for task, recalls in tasks.items():
                label = f"  {task} + box rule" if task.endswith("prior") else task
                lines.append(_line(f"  {label}", *((recalls or {}).get(m) for m in measures)))
        return "\n".join(lines)


def _line(label: str, *cells: str | float | None) -> str:
    texts = ("-" if c is None else c if isinstance(c, str) else f"{c:.2f}" for c in cells)
    return f"{label:<30}" + "".join(f"{text:>10}" for text in texts)
