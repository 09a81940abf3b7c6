"""Checks that what `gqa ask` and `gqa explore` show adds up to a run's answers, on a whole split.

    python benchmarks/explanations.py RUN [--split testdev_balanced] [--images N]

It predicts the split as `gqa predict` does, and asks every question again as the explorer does.
It reads each reply from its JSON, and ends with status 1 if any sum is wrong.
"""

import json
import logging
import math
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import tyro
from gqa_challenge import Asker, Ensemble, Run
from gqa_challenge.answerers.mix import LogLinearPooling
from gqa_challenge.answerers.vlm import VlmAnswerer
from gqa_challenge.data.questions import question_table
from gqa_challenge.data.scene_set import answerable, load_scene
from gqa_challenge.run.predictions import predict_table
from gqa_data import log_to_stderr
from gqa_engine import progress

logger = logging.getLogger("gqa_challenge.explanations")

Record = dict[str, Any]
Gaps = Iterator[tuple[str, float]]  # the name of a sum, and how far it is from the figure shown

SUM_TOLERANCE = 1e-4
RUN_TOLERANCE = 1e-3  # a network rounds differently in another batch


@dataclass
class Tally:
    """By sum: for how many questions it was checked, its largest gap, and where it failed."""

    checked: Counter[str] = field(default_factory=Counter)
    largest: dict[str, float] = field(default_factory=dict)
    failed: dict[str, list[str]] = field(default_factory=dict)

    def add(self, question_id: str, gaps: Gaps, tolerance: float) -> None:
        worst: dict[str, float] = {}
        for name, gap in gaps:
            worst[name] = max(worst.get(name, 0.0), abs(gap))
        for name, gap in worst.items():
            self.checked[name] += 1
            self.largest[name] = max(self.largest.get(name, 0.0), gap)
            if gap > tolerance:
                self.failed.setdefault(name, []).append(question_id)


def main(
    run: Path,
    /,
    split: str = "testdev_balanced",
    data: Path | None = None,
    cache: Path | None = None,
    images: int | None = None,
) -> None:
    """Check the explanations of a split's answers.

    Args:
        run: The folder that `gqa submit` wrote.
        data: The data folder, if it is not the run's own.
        images: Check only this many of the split's images.
    """
    with log_to_stderr():
        tally = check_split(Asker(never_declining(Run.load(run)), cache), split, data, images)
    for name, count in tally.checked.items():
        failed = tally.failed.get(name, [])
        examples = f", such as {', '.join(failed[:5])}" if failed else ""
        gap = f"largest gap {tally.largest[name]:.1e}"
        print(f"{name}: {count:,} questions, {gap}, {len(failed):,} wrong{examples}")
    sys.exit(bool(tally.failed))


def never_declining(run: Run) -> Run:
    """Turns off the search for false premises, which changes no sum and reads each photo again."""
    vlm = run.answerers.get("vlm")
    if not isinstance(vlm, VlmAnswerer):
        return run
    vlm = VlmAnswerer(replace(vlm.config, presence_threshold=0), run.environment, vlm.pin)
    return replace(run, answerers=run.answerers | {"vlm": vlm})


def check_split(
    asker: Asker, split: str, data: Path | None = None, most_images: int | None = None
) -> Tally:
    run = asker.run
    images = run.images(data)
    table = question_table(images.data.question_files(split), images.cache)
    table = answerable(table, images.config, images.data, split)
    table = table.about(table.image_ids[:most_images])
    scenes = run.scenes(images, split, table)
    predicted = predict_table(run.answerer, table, scenes.scene, run.record.usual_answer)
    predicted_answers = [answer for _, answer in predicted.best(table)]
    ids = table.ids()

    tally = Tally()
    by_image = progress(table.by_image.items(), "Explaining", len(table.image_ids), logger)
    for image_id, rows in by_image:
        replies = asker.ask_many(load_scene(images, [split], image_id), table.texts(rows))
        for row, reply in zip(rows, replies, strict=True):
            record = json.loads(msgspec.json.encode(reply))
            tally.add(ids[row], gaps_within(record, run), SUM_TOLERANCE)
            probability = float(predicted.probabilities[row, 0])
            if reply.answers:  # without any, a submission holds the most common answer
                gaps = gaps_to_run(record, predicted_answers[row], probability)
                tally.add(ids[row], gaps, RUN_TOLERANCE)
    return tally


def gaps_to_run(reply: Record, answer: str, probability: float) -> Gaps:
    best = reply["answers"][0]
    yield "the answer is the run's", float(best["text"] != answer)
    yield "the probability is the run's", best["probability"] - probability


def gaps_within(reply: Record, run: Run) -> Gaps:
    if isinstance(run.answerer, Ensemble) and isinstance(run.answerer.pooling, LogLinearPooling):
        yield from _mix_gaps(reply, run.answerer.pooling.floor)
    if run.plan.recipe:
        yield from _network_gaps(reply, run.plan.recipe.loss)
    for name, execution in reply["executions"].items():
        if execution["parses"]:
            yield from _execution_gaps(execution, _own_probabilities(reply, name))


def _own_probabilities(reply: Record, answerer: str) -> dict[str, float]:
    """Returns the probabilities that the reply shows as one answerer's."""
    if reply["mix"] is None:
        return {answer["text"]: answer["probability"] for answer in reply["answers"]}
    member = reply["mix"]["members"][answerer]
    own = {member["answer"]: member["probability"]}
    for answer, probability in zip(reply["answers"], member["probabilities"], strict=True):
        if probability is not None:
            own[answer["text"]] = probability
    return own


def _mix_gaps(reply: Record, floor: float) -> Gaps:
    mix = reply["mix"]
    for place, answer in enumerate(reply["answers"]):
        score = sum(terms[place] for terms in mix["terms"].values())
        result = math.exp(score - mix["log_normalizer"])
        yield "the terms give the probability", result - answer["probability"]
        for name in mix["members"].keys() & mix["terms"].keys():
            probability = mix["members"][name]["probabilities"][place] or 0.0
            term = mix["weights"][name] * math.log(probability + floor)
            yield "a member's probability gives its term", term - mix["terms"][name][place]


def _network_gaps(reply: Record, loss: str) -> Gaps:
    own = _own_probabilities(reply, "neural")
    logits = {}
    for place, answer in enumerate(reply["answers"]):
        if answer["prior"] is not None:
            shares = (branch["logits"][place] for branch in reply["branches"].values())
            logits[answer["text"]] = answer["prior"] + sum(shares)
    for answer, logit in logits.items():
        if loss == "sigmoid":
            result = 1 / (1 + math.exp(-logit))
        else:  # a softmax over more answers than are shown fixes only their ratios
            best = max(logits, key=logits.__getitem__)
            result = own[best] * math.exp(logit - logits[best])
        yield "the logits give the network's probability", result - own[answer]


def _execution_gaps(execution: Record, own: dict[str, float]) -> Gaps:
    parses = execution["parses"]
    for answer, probability in execution["steps"][-1]["answers"].items():
        yield "the last step gives the program's answer", probability - parses[0]["answers"][answer]
    for answer, probability in execution["executor_answers"].items():
        result = sum(parse["weight"] * parse["answers"].get(answer, 0.0) for parse in parses)
        yield "the programs give the executor's answer", result - probability
    final = execution["ranked_answers"] or execution["executor_answers"]
    name = "the last stage gives the answerer's probability"
    yield name, float(next(iter(final)) != next(iter(own)))
    for answer in final.keys() & own.keys():
        yield name, final[answer] - own[answer]


if __name__ == "__main__":
    tyro.cli(main)
