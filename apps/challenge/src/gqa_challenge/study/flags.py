"""The flags of `gqa study`."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from gqa_data import fingerprint

from gqa_challenge.errors import RunError
from gqa_challenge.recipe import ReasonerName
from gqa_challenge.settings import Experiment, Place


@dataclass(frozen=True, kw_only=True)
class Study(Experiment):
    """Train every source of knowledge with every reasoner, and report on the paper's claim."""

    out: Path | None = None
    """The study's folder. Default: under runs/, named from the settings."""
    seeds: tuple[int, ...] = (0,)
    """Every setting is trained once with each."""
    reasoners: tuple[ReasonerName, ...] = ("mac", "msca")
    """Add graph to compare it with late-fusion MAC."""
    thresholds: tuple[float, ...] = ()
    """Also train statistical knowledge at each of these thresholds."""
    jobs: int | None = None
    """Cells trained at once, which share the CPU's threads. Default: 2 on a CPU, 1 on a GPU."""
    report_only: bool = False
    """Train nothing; report on the cells that are finished."""

    def check(self) -> None:
        for name in ("seeds", "reasoners", "thresholds"):
            values = getattr(self, name)
            if not values and name != "thresholds":
                raise RunError(f"--{name} needs at least one value")
            if len(set(values)) < len(values):
                raise RunError(f"--{name} repeats a value; give each once")
        for threshold in self.thresholds:
            if not 0 <= threshold < math.inf:
                raise RunError(f"--thresholds are counts of 0 or more, not {threshold}")
        if self.jobs is not None and self.jobs < 1:
            raise RunError(f"--jobs must be at least 1, not {self.jobs}")
        if self.thresholds and self.reasoners == ("graph",):
            raise RunError("--thresholds needs mac or msca among --reasoners")

    def experiment(self) -> dict[str, Any]:
        """The flags that `gqa submit` has too."""
        return {field.name: getattr(self, field.name) for field in fields(Experiment)}

    def folder(self) -> Path:
        """More seeds, reasoners or thresholds add cells to the same folder."""
        named = {"data", "preset", *vars(Place())}
        changed = self.experiment().items() - vars(Experiment()).items()
        others = sorted((name, str(value)) for name, value in changed if name not in named)
        data = self.data.resolve().name if self.data else "toy"
        parts = [data, "study", self.preset, fingerprint(others)[:6] if others else None]
        return self.out or Path("runs", "-".join(filter(None, parts)))
