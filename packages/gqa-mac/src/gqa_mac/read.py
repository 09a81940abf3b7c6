"""The read unit: what the rows hold for this step's control and the memory so far.

Dimensions: B questions, T tiles, t rows a tile, d width.
"""

from typing import NamedTuple

from torch import Tensor, nn

from gqa_mac.config import MacConfig
from gqa_mac.kernels import dropout, elu
from gqa_mac.tiles import Tiles


class Prepared(NamedTuple):
    """What reading needs of the rows, each (T, t, d). No step or question changes it."""

    knowledge: Tensor  # k
    projected: Tensor  # k' = W_x k
    alone: Tensor  # the half of W_1 [k' * m'; k'] that has no memory in it


class Read(nn.Module):
    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        dim, self.dropout = config.dim, config.dropout
        self.rows, self.memory = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.joint, self.alone = nn.Linear(dim, dim, bias=False), nn.Linear(dim, dim)
        self.second = nn.Linear(dim, dim)
        self.score = nn.Linear(dim, 1, bias=False)

    def prepare(self, knowledge: Tensor) -> Prepared:
        projected = self.rows(dropout(knowledge, self.dropout, self.training))
        return Prepared(knowledge.to(projected.dtype), projected, self.alone(projected))

    def interact(self, rows: Prepared, tiles: Tiles, memory: Tensor) -> Tensor:
        """I (T, t, d), from each owner's (N, d) memory."""
        recalled = self.memory(dropout(memory, self.dropout, self.training))
        joint = self.joint(tiles.scale(rows.projected, recalled)) + rows.alone
        interaction: Tensor = self.second(elu(joint))
        return interaction

    def attend(
        self, rows: Prepared, tiles: Tiles, interaction: Tensor, control: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What was read (B, d), and the attention (T, t) that read it."""
        found = elu(tiles.scale(interaction, control))
        attention = tiles.softmax(self.score(dropout(found, self.dropout, self.training))[..., 0])
        return tiles.pool(attention, rows.knowledge), attention

    def forward(
        self, rows: Prepared, tiles: Tiles, memory: Tensor, control: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.attend(rows, tiles, self.interact(rows, tiles, memory), control)
