"""Context matching, the second BiLSTM and the maximum over positions, for one bucket.

Dimensions: b questions, T positions, S words, d state width, h fusion width of one direction.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gqa_msca.buckets import Bucket
from gqa_msca.recurrent import mirror, run


class Fused(NamedTuple):
    pooled: Tensor  # (b, 2h)
    winners: Tensor  # (b, 2h): the position that each maximum came from
    weights: Tensor  # (b, T, S): how each position matched the question's words

    def attention(self) -> tuple[Tensor, Tensor]:
        """(b, S) matching weights, averaged by the (b, T) shares of maxima that positions won."""
        share = torch.ones_like(self.winners, dtype=torch.float32) / self.winners.shape[1]
        wins = share.new_zeros(self.weights.shape[:2]).scatter_add(1, self.winners, share)
        return (wins[..., None] * self.weights).sum(1), wins


class Fusion(nn.Module):
    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.ahead, self.back = nn.LSTM(3 * dim, width), nn.LSTM(3 * dim, width)

    def forward(
        self,
        context: Tensor,
        mirrored: Tensor,
        bucket: Bucket,
        words: Tensor,
        word_mask: Tensor,
    ) -> Fused:
        """`context` (T, b, d) holds the rows' states, and `mirrored` the same from last to first.

        `words` is (b, S, d), and `word_mask` (b, S) is True at real words. Matching twice is
        cheaper than mirroring its three times wider result, and a maximum needs no turning back.
        """
        padding = (bucket.places() >= bucket.lengths)[..., None]
        joined, weights = _match(context, words, word_mask)
        ahead, ahead_at = run(self.ahead, joined).masked_fill(padding, -torch.inf).max(0)
        joined, _ = _match(mirrored, words, word_mask)
        back, back_at = run(self.back, joined).masked_fill(padding, -torch.inf).max(0)
        winners = torch.cat([ahead_at, mirror(back_at, bucket.lengths[:, None])], -1)
        return Fused(torch.cat([ahead, back], -1), winners, weights)


def _match(context: Tensor, words: Tensor, word_mask: Tensor) -> tuple[Tensor, Tensor]:
    """[C; G; G * C] as (T, b, 3d), where G = softmax(C Q') Q; and those (b, T, S) weights."""
    scores = context.transpose(0, 1) @ words.transpose(1, 2)
    weights = scores.masked_fill(~word_mask[:, None], torch.finfo(scores.dtype).min).softmax(-1)
    matched = (weights @ words).transpose(0, 1)
    return torch.cat([context, matched, context * matched], -1), weights
