"""Questions a second of the `paper` presets, beside the project's plain MAC.

The rounds take the variants in turn, and each ratio is between figures of one round. The table
gives medians, with the range over the rounds.
"""

import json
import statistics
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import tyro
from gqa_challenge import REASONERS
from gqa_engine import Hardware, Precision, tune_cpu_runtime
from torch.nn import functional as F
from workload import Rates, Workload, mac_operations, matrix_peak, measure


@dataclass(frozen=True)
class Variant:
    reasoner: str = "mac"
    precision: Precision = "auto"
    plain: bool = False
    patches: tuple[tuple[str, Any], ...] = ()  # which take one speed-up out


BASELINES = "plain MAC, float32", "plain MAC"
VARIANTS = {
    "plain MAC, float32": Variant(precision="float32", plain=True),
    "plain MAC": Variant(plain=True),
    "MAC, float32": Variant(precision="float32"),
    "MAC": Variant(),
    "MS-CA, float32": Variant("msca", "float32"),
    "MS-CA": Variant("msca"),
    "graph, float32": Variant("graph", "float32"),
    "graph": Variant("graph"),
}
_DROPOUTS = tuple(
    (f"gqa_mac.{name}.dropout", F.dropout) for name in ("units", "branch", "question")
)
_GATHERS = (
    ("gqa_mac.kernels.scale", lambda values, vectors, _, owner: values * vectors[owner][:, None]),
    (
        "gqa_mac.kernels.pool",
        lambda values, weights, first, owner: weights.new_zeros(
            len(first), values.shape[2]
        ).index_add(0, owner, (weights[..., None] * values).sum(1)),
    ),
)
TRICKS = {
    "MAC, stock dropout": Variant(patches=_DROPOUTS),
    "MAC, stock gathers": Variant(patches=_GATHERS),
    "MAC, one LSTM call": Variant(patches=(("gqa_mac.question._GROUP", 10**9),)),
}


def main(
    device: str = "cpu",
    batch: int = 128,
    seconds: float = 3.0,
    rounds: int = 3,
    tricks: bool = False,
    only: tuple[str, ...] = (),
    as_json: Annotated[bool, tyro.conf.arg(name="json")] = False,
) -> None:
    """`tricks` adds MAC with one speed-up taken out at a time. `only` names the rows to run."""
    tune_cpu_runtime()
    best = Hardware.choose(device)
    variants = VARIANTS | (TRICKS if tricks or only else {})
    variants = {name: variants[name] for name in only or variants}
    found: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in variants}
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload((200 if best.is_cuda else 4) * batch, Path(folder))
        for _ in range(rounds):
            rates: dict[str, Rates] = {}
            for name, variant in variants.items():
                hardware = Hardware.choose(device, variant.precision)
                recipe = REASONERS[variant.reasoner].presets["paper"]
                recipe = replace(recipe, batch_size=batch, plain=variant.plain)
                model, data = workload.build(variant.reasoner, recipe)
                with ExitStack() as patches:
                    for target, stock in variant.patches:
                        patches.enter_context(patch(target, stock))
                    rates[name] = own = measure(model, data, hardware, seconds)
                peak, work = matrix_peak(hardware), mac_operations(data, model.blueprint)
                for task, operations in zip(("train", "predict"), work, strict=True):
                    rate, figures = getattr(own, task), found[name]
                    figures[f"{task}_per_s"].append(rate)
                    if variant.reasoner == "mac" and not variant.plain:
                        figures[f"{task}_percent_of_peak"].append(100 * rate * operations / peak)
                        figures["peak_gflops"].append(peak / 1e9)
                        for baseline in filter(rates.__contains__, BASELINES):
                            ratio = rate / getattr(rates[baseline], task)
                            figures[f"{task} / {baseline}"].append(ratio)
    if as_json:
        print(json.dumps({"hardware": str(best), "batch": batch, "rounds": found}))
        return
    print(f"{best}, batch {batch}: medians of {rounds} rounds, with their range")
    for name, figures in found.items():
        print(name)
        for figure, values in figures.items():
            low, middle, high = min(values), statistics.median(values), max(values)
            print(f"  {figure:<32}{middle:>9.1f}  ({low:.1f} to {high:.1f})")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__, config=(tyro.conf.FlagCreatePairsOff,))
