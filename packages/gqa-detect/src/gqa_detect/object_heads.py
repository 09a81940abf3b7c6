"""The heads that read one region: its name, and its attributes.

R: regions   D: feature width   V: names   A: attributes
`features` (R, D) are normalised, and `placement` (R, BOX_FEATURES) comes from `box_features`.
"""

import torch
from torch import Tensor, nn

from gqa_detect.geometry import BOX_FEATURES


class RegionClassifier(nn.Module):
    """One hidden layer over a region's features and placement."""

    def __init__(self, dim: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.look = nn.Linear(dim, width)
        self.place = nn.Linear(BOX_FEATURES, width, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, classes)

    def forward(self, features: Tensor, placement: Tensor) -> Tensor:
        """(R, classes) logits."""
        hidden = nn.functional.gelu(self.look(features) + self.place(placement))
        logits: Tensor = self.output(self.dropout(hidden))
        return logits


class AttributeHeads(nn.Module):
    """A classifier for each group of attributes, added to the evidence of the object's name.

    Each attribute has a sigmoid of its own, so an object may have several.
    """

    def __init__(
        self, dim: int, width: int, groups: list[int], rates: Tensor, dropout: float
    ) -> None:
        super().__init__()
        self.groups = nn.ModuleList(
            RegionClassifier(dim, width, size, dropout) for size in groups if size
        )
        self.trust = nn.Parameter(torch.full_like(rates, 0.5))
        self.bias = nn.Parameter(rates.logit())

    def forward(self, features: Tensor, placement: Tensor, evidence: Tensor) -> Tensor:
        """(R, A) logits, given the frequency prior's `evidence` (R, A)."""
        seen = torch.cat([group(features, placement) for group in self.groups], dim=1)
        return seen + self.trust * evidence + self.bias
