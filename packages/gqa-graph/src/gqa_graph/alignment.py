"""A loss that teaches which words mean which labels, from questions and graphs alone.

A question that says "cavallo" is mostly about an image with a horse. So each word is asked to
pick its own image out of the batch, by how near it lies to each image's labels.

Dimensions: I images, U distinct words, L labels in use.
"""

import torch
from torch import Tensor, nn

from gqa_graph.batch import GraphBatch
from gqa_graph.ragged import take
from gqa_graph.vectors import Vectors, rows_in_use

_SHARPNESS = 10.0


class AlignmentLoss(nn.Module):
    """Add it to the answers' loss. It needs batches of questions about many different images.

    `weight` is that of each word, against 1 for the question's answer.
    """

    def __init__(self, weight: float = 0.3) -> None:
        super().__init__()
        self.weight = weight
        # Every image offers this score too, so that "the" and "is" need match no label.
        self.nothing = nn.Parameter(torch.tensor(4.0))

    def forward(self, batch: GraphBatch, words: Tensor, labels: Tensor) -> Tensor:
        """A scalar, from the tables `Vectors.words` and `Vectors.labels`."""
        Vectors(words, labels, labels).check()
        words, labels = rows_in_use(batch, words, labels)
        terms, images = batch.terms, batch.images
        cell = terms.label * images + take(batch.image, terms.question)
        holds = terms.weight.new_zeros(len(labels) * images)
        holds = holds.scatter_reduce_(0, cell, terms.weight, "amax").view(-1, images)  # (L, I)
        nearness = (((words @ labels.T).float() - 1) * _SHARPNESS).exp()  # (U, L)
        nothing = (self.nothing - _SHARPNESS).exp()
        chances = ((nearness @ holds).float() + nothing).log().log_softmax(1)  # (U, I)
        own = take((batch.words.ids * images + batch.image[:, None]).flatten(), batch.words.real)
        return -self.weight * take(chances.flatten(), own).sum() / len(batch.image)
