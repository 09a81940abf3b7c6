"""A loss that teaches which words mean which labels, from questions and graphs alone.

A question that says "cavallo" is mostly about an image with a horse. So each word is asked to
pick its own image out of the batch, by how near it lies to each image's labels.

Dimensions: B questions, S words, I images, U distinct words, L labels in use.
"""

import torch
from torch import Tensor, nn

from gqa_graph.graphs import Graphs
from gqa_graph.questions import question_images
from gqa_graph.ragged import take
from gqa_graph.rounding import distinct_rows
from gqa_graph.vectors import Vectors, unit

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

    def forward(
        self,
        ids: Tensor,
        word_mask: Tensor,
        graphs: Graphs,
        vectors: Vectors,
        image: Tensor | None = None,
    ) -> Tensor:
        """(B, S) word ids, True in `word_mask` at real words, and (B,) images to a scalar."""
        vectors.check()
        graphs.check(len(vectors.labels))
        images = len(graphs.counts)
        image = question_images(ids, word_mask, image, len(vectors.words), images)
        lists = graphs.attributes, graphs.hypernyms, graphs.edges[:, :2]
        node, label = torch.cat([graphs.named(), *lists]).unbind(1)
        labels, label = distinct_rows(vectors.labels, label)
        holds = torch.zeros(len(labels), images, device=ids.device)  # (L, I)
        holds[label, graphs.owners()[node]] = 1
        words, word = distinct_rows(vectors.words, ids[word_mask])
        nearness = (((unit(words) @ unit(labels).T).float() - 1) * _SHARPNESS).exp()  # (U, L)
        nothing = (self.nothing - _SHARPNESS).exp()
        chances = ((nearness @ holds).float() + nothing).log().log_softmax(1)  # (U, I)
        own = word * images + image[:, None].expand_as(word_mask)[word_mask]
        return -self.weight * take(chances.flatten(), own).sum() / len(ids)
