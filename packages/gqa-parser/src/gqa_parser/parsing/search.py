"""Beam search for the most probable sequences of actions.

B: questions    K: the beam size    A: symbols and mentions    L: actions
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from gqa_parser.parsing.codec import END
from gqa_parser.parsing.network import IMPOSSIBLE, Batch, Memory, Network, State

_MAX_ACTIONS = 40
_MARGIN = 6.0  # a sequence this far below the best, in log-probability, is given up


@torch.inference_mode()
def beam_search(
    network: Network, batch: Batch, arities: Sequence[int], size: int
) -> list[list[tuple[list[int], float]]]:
    """Each question's finished sequences with their probabilities, the best first.

    `arities` has the number of labels that follow the end and each template.
    """
    count = len(batch.words)
    memory = Memory(*(part.repeat_interleave(size, 0) for part in network.encode(batch)))
    width = network.symbols + memory.mentions.shape[1]
    labels_after = F.pad(torch.tensor(arities), (0, width - len(arities)), value=-1)  # (A,)
    only_end = torch.full((width,), IMPOSSIBLE).index_fill(0, torch.tensor(END), 0)

    scores = F.pad(torch.zeros(count, 1), (0, size - 1), value=IMPOSSIBLE)  # (B, K)
    actions = torch.zeros(count * size, 0, dtype=torch.long)  # (B * K, L)
    owed = torch.zeros(count * size, dtype=torch.long)  # labels that the last template still needs
    ended = torch.zeros(count * size, dtype=torch.bool)
    inputs = torch.zeros_like(memory.summary[:, None])
    state: State | None = None
    for _ in range(_MAX_ACTIONS):
        log_probs, state = network.decode(memory, inputs, owed[:, None] > 0, state)
        log_probs = torch.where(ended[:, None], only_end, log_probs[:, 0])
        scores, best = (scores.view(-1, 1) + log_probs).view(count, -1).topk(size)
        scores = scores.masked_fill(scores < scores[:, :1] - _MARGIN, IMPOSSIBLE)
        parents = (best // width + size * torch.arange(count)[:, None]).flatten()
        chosen = (best % width).flatten()
        actions = torch.cat([actions[parents], chosen[:, None]], 1)
        owed = owed[parents] + labels_after[chosen]
        ended = chosen == END
        if (ended | (scores.flatten() <= IMPOSSIBLE)).all():
            break
        state = state[0][:, parents], state[1][:, parents]
        inputs = network.embed(memory, F.one_hot(chosen, width).float()[:, None])

    probabilities = (scores.exp() * ended.view(count, size)).tolist()
    return [
        [(sequence, p) for sequence, p in zip(sequences, row, strict=True) if p > 0]
        for sequences, row in zip(
            actions.view(count, size, -1).tolist(), probabilities, strict=True
        )
    ]
