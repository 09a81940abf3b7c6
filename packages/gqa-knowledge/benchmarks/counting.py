"""Time and peak memory of statistical knowledge at a tenth of GQA's train_all, then at all of it.

Questions are made in memory, so reading JSON is not counted. They have ten words and a question
mark, ids in no order, and the worst order for counting: consecutive ones never share an image.
"""

import argparse
import resource
import sys
import time
from collections.abc import Iterator

import numpy as np
from gqa_data import QuestionText
from gqa_knowledge import count_words, statistical_knowledge
from gqa_vocab import Vocabulary

PER_IMAGE, TOPICS, WORDS = 193, 200, 3000


def questions(images: int) -> Iterator[QuestionText]:
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghij"), 5)) for _ in range(WORDS)])
    zipf = 1 / np.arange(1, 171)
    topics = [rng.choice(words, len(zipf), replace=False) for _ in range(TOPICS)]
    image_ids = [str(2_300_000 + image) for image in range(images)]
    for turn in range(PER_IMAGE):
        texts = [" ".join(rng.choice(own, 10, p=zipf / zipf.sum())) + "?" for own in topics]
        for image, image_id in enumerate(image_ids):
            id_ = f"{(turn * images + image) * 61_803_399 % 10**9:09d}"
            yield QuestionText(id_, image_id, texts[image % TOPICS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=74_300)
    full = parser.parse_args().images
    for images in (full // 10, full):
        start = time.process_time()
        counts = count_words(questions(images))
        statistical_knowledge(counts, Vocabulary.empty(), 10)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        print(
            f"{counts.questions:,} questions, {len(counts.counts):,} image-word pairs: "
            f"{seconds:.1f} CPU seconds, {peak / 1e6:.0f} MB at most"
        )


if __name__ == "__main__":
    main()
