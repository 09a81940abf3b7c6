"""One MAC branch on packed rows: a stream's rows and an encoded question in, answer logits out.

This is the fast version. `plain.py` has the equations, and the tests hold this one to them.

Dimensions: B questions, I images, R rows of all images, N rows of one image, S words, P steps,
T tiles, t rows a tile, d width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_mac.config import MacConfig, MacError
from gqa_mac.dropout import dropout
from gqa_mac.padding import check_counts, check_padded
from gqa_mac.tiles import TILE, Tiles
from gqa_mac.units import ControlUnit, KnowledgeBase, ReadUnit, WriteUnit
from gqa_mac.weights import init_weights


class Encoded(NamedTuple):
    """The rows of some images, ready for any number of questions."""

    tiles: Tiles
    kb: KnowledgeBase
    first_interaction: Tensor | None  # without dropout, no question changes the first step's


class Output(NamedTuple):
    """A branch's logits and, where it was asked for, its attention at each step."""

    logits: Tensor  # (B, answers)
    word_attention: Tensor | None  # (B, P, S)
    row_attention: Tensor | None  # (B, P, N); all zero for an image without rows


class MacBranch(nn.Module):
    """P steps of the MAC cell over one stream of knowledge, and a classifier over the answers."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        self.config = config
        dim = config.dim
        self.stem = nn.Linear(config.row_width, dim)
        self.norm = nn.LayerNorm(dim) if config.row_norm else nn.Identity()
        self.empty = nn.Parameter(torch.randn(dim) / dim**0.5)  # read where there are no rows
        self.start = nn.Parameter(torch.randn(dim))  # the first memory
        self.control = ControlUnit(config)
        self.read = ReadUnit(config)
        self.write = WriteUnit(config)
        self.asked = nn.Linear(dim, dim)  # projects the question for the classifier
        self.hidden = nn.Linear(3 * dim, dim)
        self.out = nn.Linear(dim, config.answers)
        init_weights(self, config.steps)

    def encode(
        self,
        rows: Tensor,
        counts: Tensor,
        *,
        room: int | None = None,
        log_prior: Tensor | None = None,
    ) -> Encoded:
        """Projects the rows of some images, once for all questions about them.

        `rows` (R, row_width) holds image after image, and `counts` (I,) how many each has. Later
        rows are ignored. `room` is a capacity of at least `packed_size(counts)`; it fixes shapes.
        `log_prior` (R,) is added to each row's attention score. The original MAC has none.
        """
        if rows.ndim != 2 or rows.shape[1] != self.config.row_width:
            raise MacError(f"rows must be (R, {self.config.row_width}), not {tuple(rows.shape)}")
        check_counts(rows, counts)
        tiles = Tiles.lay_out(counts, room)
        if not self.config.row_norm:
            rows = rows / torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp(min=1e-6)
        knowledge = self.norm(self.stem(rows))
        knowledge = torch.cat([knowledge, self.empty.to(knowledge.dtype)[None]])
        # A slot past its image's rows takes the learned row, which now comes last.
        first_row = counts.cumsum(0) - counts
        has_row = tiles.position < tiles.spread(counts)
        index = torch.where(has_row, tiles.spread(first_row) + tiles.position, len(rows))
        tiled = knowledge.index_select(0, index.flatten()).view(-1, TILE, self.config.dim)
        if log_prior is not None:
            log_prior = F.pad(log_prior, (0, 1))[index, None]
        kb = self.read.project(tiled, log_prior)
        if self.training:
            return Encoded(tiles, kb, None)
        init_memory = self.start.expand(len(counts), -1)
        return Encoded(tiles, kb, self.read.interact(kb, tiles, init_memory))

    def reason(
        self,
        words: Tensor,
        word_mask: Tensor,
        summary: Tensor,
        encoded: Encoded,
        image: Tensor | None = None,
        *,
        room: int | None = None,
        attend: int = 0,
    ) -> Output:
        """Runs the MAC cell over the encoded rows, and returns each question's logits.

        `words` (B, S, d) and `summary` (B, d) are the encoded questions; `word_mask` (B, S) is
        True at real words. Question b is about image `image[b]`, or image b without `image`.

        `room` is a capacity of at least `packed_size(counts[image])`; it fixes the shapes. With
        `attend` above zero, the output also has the attention over that many rows.
        """
        if image is not None:
            encoded = _gather_images(encoded, image, room)
        tiles, kb, first_interaction = encoded
        if len(tiles.counts) != len(words):
            raise MacError(f"{len(words)} questions, but images for {len(tiles.counts)}")
        all_controls, word_attention = self.control(words, word_mask, summary)
        controls = [summary]
        memories = [self.start.expand_as(summary)]
        ones = torch.ones_like(all_controls[:, 0])
        memory_dropout_mask = dropout(ones, self.config.dropout, self.training)
        attention = []
        for step, control in enumerate(all_controls.unbind(1)):
            if step == 0 and first_interaction is not None:
                read, weights = self.read.attend(kb, tiles, first_interaction, control)
            else:
                read, weights = self.read(kb, tiles, memories[-1] * memory_dropout_mask, control)
            controls.append(control)
            memories.append(self.write(memories, controls, read))
            attention.append(weights)
        logits = self._classify(memories[-1], summary)
        if not attend:
            return Output(logits, None, None)
        padded = torch.stack([tiles.pad(weights, attend) for weights in attention], 1)
        return Output(logits, word_attention, padded)

    def forward(
        self,
        words: Tensor,
        word_mask: Tensor,
        summary: Tensor,
        rows: Tensor,
        row_mask: Tensor,
        log_prior: Tensor | None = None,
    ) -> Output:
        """Encodes padded `rows` (B, N, row_width) and reasons over them, with attention.

        `row_mask` (B, N) is True at real rows. `log_prior` is (B, N).
        """
        check_padded(rows, row_mask, self.config.row_width)
        if log_prior is not None:
            log_prior = log_prior[row_mask]
        encoded = self.encode(rows[row_mask], row_mask.sum(1), log_prior=log_prior)
        output = self.reason(words, word_mask, summary, encoded, attend=max(rows.shape[1], 1))
        assert output.row_attention is not None
        # Packing moved the real rows to the front. Their attention goes back to where they were.
        rank = (row_mask.cumsum(1) - 1).clamp(min=0)
        rank = rank[:, None].expand(-1, self.config.steps, -1)
        row_attention = output.row_attention.gather(2, rank) * row_mask[:, None]
        return output._replace(row_attention=row_attention)

    def _classify(self, memory: Tensor, summary: Tensor) -> Tensor:
        question = self.asked(summary)
        joint = torch.cat([memory, question, memory * question], -1)
        hidden = F.elu(self.hidden(dropout(joint, self.config.dropout, self.training)))
        logits: Tensor = self.out(dropout(hidden, self.config.dropout, self.training))
        return logits


def _gather_images(encoded: Encoded, image: Tensor, capacity: int | None) -> Encoded:
    """Gives every question a copy of its image's tiles."""
    tiles = Tiles.lay_out(encoded.tiles.counts[image], capacity)
    index = encoded.tiles.first[image][tiles.owner] + tiles.position[:, 0] // TILE
    index = index.clamp(max=len(encoded.tiles.owner) - 1)  # spare tiles may point past the end
    log_prior = encoded.kb.log_prior
    kb = KnowledgeBase(
        knowledge=encoded.kb.knowledge.index_select(0, index),
        projected=encoded.kb.projected.index_select(0, index),
        w1_projected=encoded.kb.w1_projected.index_select(0, index),
        log_prior=None if log_prior is None else log_prior.index_select(0, index),
    )
    if encoded.first_interaction is None:
        return Encoded(tiles, kb, None)
    return Encoded(tiles, kb, encoded.first_interaction.index_select(0, index))
