"""One MAC branch: rows of one stream and an encoded question in, answer logits out.

Dimensions: B questions, I images, R rows of all images, N rows of one image, S words, P steps,
T tiles, t rows a tile, d width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gqa_mac.config import MacConfig, MacError
from gqa_mac.control import Control
from gqa_mac.kernels import dropout, elu
from gqa_mac.read import Prepared, Read
from gqa_mac.tiles import TILE, Tiles
from gqa_mac.write import Write


class Encoded(NamedTuple):
    """The rows of some images, ready for any number of questions."""

    tiles: Tiles
    rows: Prepared
    opening: Tensor | None  # the first step's interaction; without dropout no question changes it


class Output(NamedTuple):
    logits: Tensor  # (B, answers)
    word_attention: Tensor | None  # (B, P, S)
    row_attention: Tensor | None  # (B, P, N); all zero for an image without rows


class MacBranch(nn.Module):
    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        self.config, dim = config, config.dim
        self.stem = nn.Linear(config.row_width, dim)
        self.norm = nn.LayerNorm(dim) if config.row_norm else nn.Identity()
        self.empty = nn.Parameter(torch.randn(dim) / dim**0.5)
        self.start = nn.Parameter(torch.randn(dim))
        self.control, self.read, self.write = Control(config), Read(config), Write(config)
        self.asked = nn.Linear(dim, dim)
        self.hidden, self.out = nn.Linear(3 * dim, dim), nn.Linear(dim, config.answers)
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        """Xavier, for the matrices as the equations have them: some are stored joined or split."""
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                if module.bias is not None:
                    module.bias.zero_()
        for block in self.control.per_step.weight.chunk(self.config.steps):
            nn.init.xavier_uniform_(block)
        for half in (self.read.joint, self.read.alone):
            nn.init.xavier_uniform_(half.weight, gain=(2 / 3) ** 0.5)

    def encode(self, rows: Tensor, counts: Tensor, *, room: int | None = None) -> Encoded:
        """`rows` (R, row_width) holds image after image, `counts` (I,) how many each has.

        Rows past the counts are ignored. `room`, at least `packed_size(counts)`, fixes the shapes.
        """
        if rows.ndim != 2 or rows.shape[1] != self.config.row_width:
            raise MacError(f"rows must be (R, {self.config.row_width}), not {tuple(rows.shape)}")
        if counts.is_cpu and int(counts.sum()) > len(rows):
            raise MacError(f"counts add up to {int(counts.sum())}, but there are {len(rows)} rows")
        tiles = Tiles.lay_out(counts, room)
        if not self.config.row_norm:
            rows = rows / torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp(min=1e-6)
        stemmed = self.norm(self.stem(rows))
        stemmed = torch.cat([stemmed, self.empty.to(stemmed.dtype)[None]])
        index = tiles.spread(counts.cumsum(0) - counts) + tiles.place
        index = torch.where(tiles.place < tiles.spread(counts), index, len(rows))
        prepared = self.read.prepare(
            stemmed.index_select(0, index.flatten()).view(-1, TILE, self.config.dim)
        )
        if self.training:
            return Encoded(tiles, prepared, None)
        start = self.start.expand(len(counts), -1)
        return Encoded(tiles, prepared, self.read.interact(prepared, tiles, start))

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
        """`words` (B, S, d) and `summary` (B, d) are the encoded questions; `word_mask` (B, S) is
        True at real words. Question b is about image `image[b]`, or image b without `image`.

        `room`, at least `packed_size(counts[image])`, fixes the shapes. With `attend` above zero,
        attention comes back too, over that many rows.
        """
        tiles, rows, opening = encoded if image is None else _share(encoded, image, room)
        if len(tiles.counts) != len(words):
            raise MacError(f"{len(words)} questions, but images for {len(tiles.counts)}")
        stacked, word_attention = self.control(words, word_mask, summary)
        controls, memories = [summary], [self.start.expand_as(summary)]
        kept = dropout(torch.ones_like(stacked[:, 0]), self.config.dropout, self.training)
        attention = []
        for step, control in enumerate(stacked.unbind(1)):
            if step == 0 and opening is not None:
                read, weights = self.read.attend(rows, tiles, opening, control)
            else:
                read, weights = self.read(rows, tiles, memories[-1] * kept, control)
            controls.append(control)
            memories.append(self.write(memories, controls, read))
            attention.append(weights)
        logits = self._answer(memories[-1], summary)
        if not attend:
            return Output(logits, None, None)
        padded = torch.stack([tiles.pad(weights, attend) for weights in attention], 1)
        return Output(logits, word_attention, padded)

    def forward(
        self, words: Tensor, word_mask: Tensor, summary: Tensor, rows: Tensor, row_mask: Tensor
    ) -> Output:
        """`reason` for padded `rows` (B, N, row_width); `row_mask` (B, N) is True at real rows."""
        encoded = self.encode(rows[row_mask], row_mask.sum(1))
        output = self.reason(words, word_mask, summary, encoded, attend=max(rows.shape[1], 1))
        assert output.row_attention is not None
        rank = (row_mask.cumsum(1) - 1).clamp(min=0)[:, None].expand(-1, self.config.steps, -1)
        return output._replace(
            row_attention=output.row_attention.gather(2, rank) * row_mask[:, None]
        )

    def _answer(self, memory: Tensor, summary: Tensor) -> Tensor:
        asked, share = self.asked(summary), self.config.dropout
        joint = dropout(torch.cat([memory, asked, memory * asked], -1), share, self.training)
        logits: Tensor = self.out(dropout(elu(self.hidden(joint)), share, self.training))
        return logits


def _share(encoded: Encoded, image: Tensor, room: int | None) -> Encoded:
    """Gives every question its image's tiles."""
    tiles = Tiles.lay_out(encoded.tiles.counts[image], room)
    index = encoded.tiles.first[image][tiles.owner] + tiles.place[:, 0] // TILE
    index = index.clamp(max=len(encoded.tiles.owner) - 1)
    rows = Prepared(*(part.index_select(0, index) for part in encoded.rows))
    opening = None if encoded.opening is None else encoded.opening.index_select(0, index)
    return Encoded(tiles, rows, opening)
