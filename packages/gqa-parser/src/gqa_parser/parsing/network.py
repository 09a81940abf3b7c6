"""An LSTM encoder, and an LSTM decoder that writes symbols or points at mentions.

B: questions    T: words    M: mentions    S: symbols    L: actions    D: twice the setting `dim`
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gqa_parser.parsing.codec import SUFFIXES, UNKNOWN, Codec, Encoded
from gqa_parser.parsing.phrasebook import KINDS, Form

PADDING = -1
IMPOSSIBLE = -1e9
_DROPOUT = 0.15
_HIDDEN_LABEL_WORDS = 0.15
_HIDDEN_OTHER_WORDS = 0.04

State = tuple[Tensor, Tensor]


class Batch(NamedTuple):
    """The fields of `Encoded`, filled up with `PADDING`."""

    words: Tensor  # (B, T, 2)
    mentions: Tensor  # (B, M, 5)
    actions: Tensor  # (B, L)

    @classmethod
    def of(cls, examples: Sequence[Encoded]) -> Self:
        return cls(*(_padded(arrays) for arrays in zip(*examples, strict=True)))


class Memory(NamedTuple):
    words: Tensor  # (B, T, D)
    is_word: Tensor  # (B, T)
    mentions: Tensor  # (B, M, D)
    is_mention: Tensor  # (B, M)
    summary: Tensor  # (B, D)


class Network(nn.Module):
    def __init__(self, codec: Codec, dim: int) -> None:
        super().__init__()
        self.symbols, self.first_label = codec.symbols, codec.first_label
        self.word = nn.Embedding(len(codec.tables.words) + 1, dim)
        self.suffix = nn.Embedding(SUFFIXES, dim)
        self.tags = nn.Linear(3 * len(KINDS), dim)
        self.forwards = nn.LSTM(dim, dim, batch_first=True)
        self.backwards = nn.LSTM(dim, dim, batch_first=True)
        self.first = nn.Linear(2 * dim, 2 * dim)
        self.last = nn.Linear(2 * dim, 2 * dim)
        self.reading = nn.Embedding(len(Form) * 2 ** len(KINDS), 2 * dim)
        self.symbol = nn.Embedding(codec.symbols, 2 * dim)
        self.decoder = nn.LSTM(2 * dim, 2 * dim, batch_first=True)
        self.query = nn.Linear(2 * dim, 2 * dim)
        self.combine = nn.Linear(4 * dim, 2 * dim)
        self.write = nn.Linear(2 * dim, codec.symbols)
        self.point = nn.Linear(2 * dim, 2 * dim)
        self.dropout = nn.Dropout(_DROPOUT)
        for table in (self.word, self.suffix, self.reading, self.symbol):
            nn.init.normal_(table.weight, std=0.3)

    def encode(self, batch: Batch) -> Memory:
        is_word = batch.words[..., 0] != PADDING
        words, suffixes = batch.words.clamp(min=0).unbind(-1)
        start, end, form, kinds, action = batch.mentions.clamp(min=0).unbind(-1)
        is_mention = end > 0
        places = torch.arange(words.shape[1])
        covers = (start[..., None] <= places) & (places < end[..., None])  # (B, M, T)
        firsts, lasts = places == start[..., None], places == end[..., None] - 1
        if self.training:
            # Hidden words teach it to read and copy words that it has never seen.
            is_label = (action[..., None] == batch.actions[:, None]).any(-1)
            in_label = (covers & is_label[..., None]).any(1)
            rates = torch.where(in_label, _HIDDEN_LABEL_WORDS, _HIDDEN_OTHER_WORDS)
            draws = torch.rand(words.shape)
            words = words.masked_fill(draws < rates, UNKNOWN)
            kinds = kinds.masked_fill((covers & (draws < rates / 2)[:, None]).any(-1), 0)

        # A word's tags say which kinds of known label start at it, cover it and end at it.
        bits = ((kinds[..., None] >> torch.arange(len(KINDS))) & 1).float()
        tags = torch.cat([where.float().mT @ bits for where in (firsts, covers, lasts)], -1)
        inputs = self.word(words) + self.suffix(suffixes) + self.tags(tags.clamp(max=1))
        inputs = self.dropout(inputs)

        # Reversing each question within its own length keeps padding out of both directions.
        reverse = torch.where(is_word, is_word.sum(1, keepdim=True) - 1 - places, places)
        reverse = reverse[..., None].expand_as(inputs)
        backwards = self.backwards(inputs.gather(1, reverse))[0].gather(1, reverse)
        states = torch.cat([self.forwards(inputs)[0], backwards], -1)
        mentions = firsts.float() @ self.first(states) + lasts.float() @ self.last(states)
        mentions = torch.tanh(mentions + self.reading(form * 2 ** len(KINDS) + kinds))
        summary = states.masked_fill(~is_word[..., None], -1).amax(1)
        return Memory(states, is_word, mentions, is_mention, summary)

    def embed(self, memory: Memory, chosen: Tensor) -> Tensor:
        """(B, L, S + M) weights of actions -> (B, L, D) inputs of the decoder."""
        symbols, mentions = chosen[..., : self.symbols], chosen[..., self.symbols :]
        return symbols @ self.symbol.weight + mentions @ memory.mentions

    def decode(
        self, memory: Memory, inputs: Tensor, wants_label: Tensor, state: State | None = None
    ) -> tuple[Tensor, State]:
        """(B, L, S + M) log-probabilities. `wants_label` (B, L) is False where a step begins."""
        outputs, state = self.decoder(inputs + memory.summary[:, None], state)
        attention = self.query(outputs) @ memory.words.mT
        attention = attention.masked_fill(~memory.is_word[:, None], IMPOSSIBLE).softmax(-1)
        outputs = torch.tanh(self.combine(torch.cat([outputs, attention @ memory.words], -1)))
        pointers = self.point(outputs) @ memory.mentions.mT
        pointers = pointers.masked_fill(~memory.is_mention[:, None], IMPOSSIBLE)
        logits = torch.cat([self.write(outputs), pointers], -1)
        is_label = torch.arange(logits.shape[-1]) >= self.first_label
        logits = logits.masked_fill(is_label != wants_label[..., None], IMPOSSIBLE)
        assert state is not None
        return logits.log_softmax(-1), state

    def forward(self, batch: Batch) -> Tensor:
        """(B,): each program's negative log-likelihood, summed over a label's mentions."""
        memory = self.encode(batch)
        symbols = torch.arange(self.symbols).expand(len(batch.actions), -1)
        actions = torch.cat([symbols, batch.mentions[..., 4]], 1)
        is_right = batch.actions.clamp(min=0)[..., None] == actions[:, None]
        inputs = self.embed(memory, is_right / is_right.sum(-1, keepdim=True))
        inputs = torch.cat([torch.zeros_like(inputs[:, :1]), inputs[:, :-1]], 1)
        log_probs, _ = self.decode(memory, inputs, batch.actions >= self.first_label)
        likelihood = log_probs.masked_fill(~is_right, IMPOSSIBLE).logsumexp(-1)
        return -(likelihood * (batch.actions != PADDING)).sum(1)


def _padded(arrays: Sequence[NDArray[Any]]) -> Tensor:
    longest = max(1, *map(len, arrays))
    result = np.full((len(arrays), longest, *arrays[0].shape[1:]), PADDING, np.int64)
    for row, array in zip(result, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(result)
