"""What scene graphs alone say about a box's name, from its shape and from the objects around it.

B: images   R: boxes to name   M: objects around them   N: names
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from gqa_detect.data.graphs import GraphTargets
from gqa_detect.pretrained.optimize import optimize

SHAPE_FEATURES = 9
WIDTH = 128

_PAIR_FEATURES = 11
_PAIR_WIDTH = 64
_ATTENTION_HEADS = 4
_SAME_OBJECT_IOU = 0.6
_BATCH, _EPOCHS, _MAX_STEPS, _MAX_OBJECTS = 32, 6, 6000, 48


def shape_features(boxes: Tensor) -> Tensor:
    """(..., SHAPE_FEATURES), of about unit scale. Left and right look alike."""
    sizes = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0.005)
    x, y = ((boxes[..., :2] + boxes[..., 2:]) / 2).unbind(-1)
    aspect = (sizes[..., 0] / sizes[..., 1]).log()
    place = [4 * (x - 0.5).abs() - 1, 4 * y - 2, 3 * boxes[..., 1] - 1, 3 * boxes[..., 3] - 2]
    return torch.cat([torch.stack([*place, 1.5 * aspect], -1), 3 * sizes - 1, sizes.log() + 2], -1)


def pair_features(boxes: Tensor, others: Tensor) -> Tensor:
    """(..., R, M, 11). The last three are the overlap: over each box's area, and over the union."""
    one, other = boxes[..., :, None, :], others[..., None, :, :]
    sizes, other_sizes = ((b[..., 2:] - b[..., :2]).clamp(min=0.005) for b in (one, other))
    offset = (one[..., :2] + one[..., 2:] - other[..., :2] - other[..., 2:]) / 2
    offset = torch.stack([offset[..., 0].abs(), offset[..., 1]], dim=-1)
    shared = one[..., 2:].minimum(other[..., 2:]) - one[..., :2].maximum(other[..., :2])
    shared, area, other_area = (s.clamp(min=0).prod(-1, True) for s in (shared, sizes, other_sizes))
    relative = (2 * offset / other_sizes).asinh(), (2 * offset / sizes).asinh()
    overlap = shared / area, shared / other_area, shared / (area + other_area - shared)
    return torch.cat([*relative, 3 * offset, (sizes / other_sizes).log(), *overlap], dim=-1)


class ContextPrior(nn.Module):
    """P(name | box, other objects), by attention over them. Names start from their text vectors,
    so a rare name shares what was learned about names like it. Untrained, it gives `log_rates`."""

    words: Tensor  # (N, WIDTH): the principal components of the names' text vectors
    log_rates: Tensor  # (N,)

    def __init__(self, names: int) -> None:
        super().__init__()
        self.register_buffer("words", torch.zeros(names, WIDTH))
        self.register_buffer("log_rates", torch.zeros(names))
        self.word_in, self.word_out = nn.Linear(WIDTH, _PAIR_WIDTH), nn.Linear(WIDTH, WIDTH, False)
        self.name_in = nn.Parameter(torch.zeros(names, _PAIR_WIDTH))
        self.name_out = nn.Parameter(torch.zeros(names, WIDTH))
        self.bias = nn.Parameter(torch.zeros(names))
        self.pair_in = nn.Linear(_PAIR_FEATURES, _PAIR_WIDTH)
        self.pair_out = nn.Linear(_PAIR_WIDTH, _ATTENTION_HEADS + _PAIR_WIDTH)
        self.shape = nn.Linear(SHAPE_FEATURES, WIDTH)
        self.around = nn.Linear(_ATTENTION_HEADS * _PAIR_WIDTH, WIDTH)
        layers = nn.GELU(), nn.Dropout(0.1), nn.Linear(WIDTH, WIDTH), nn.GELU()
        self.mlp = nn.Sequential(*layers, nn.Linear(WIDTH, WIDTH))
        nn.init.zeros_(self.word_out.weight)

    def embeddings(self) -> Tensor:
        """(N, width). An uncertain object enters as its probabilities times these."""
        return torch.add(self.word_in(self.words), self.name_in)

    def forward(self, boxes: Tensor, others: Tensor, embedded: Tensor, presence: Tensor) -> Tensor:
        """(B, R, WIDTH), for `logits`. `presence` (B, M) is 0 for padding. An object with nearly
        the same box is left out, so no box reads its own name."""
        pairs, embedded = pair_features(boxes, others), embedded[:, None]
        hidden = self.pair_out(F.gelu(self.pair_in(pairs) + embedded))
        values = F.gelu(hidden[..., _ATTENTION_HEADS:] + embedded)
        allowed = presence[:, None] * (pairs[..., -1] < _SAME_OBJECT_IOU)
        attention = hidden[..., :_ATTENTION_HEADS].clamp(max=15).exp() * allowed[..., None]
        attention = attention / (attention.sum(2, keepdim=True) + 1)
        around = self.around((attention.mT @ values).flatten(2))
        output: Tensor = self.mlp(self.shape(shape_features(boxes)) + around)
        return output

    def logits(self, hidden: Tensor) -> Tensor:
        """(..., N)."""
        weight = self.word_out(self.words) + self.name_out
        return F.linear(hidden, weight, self.bias + self.log_rates)


def train_context(graphs: Sequence[GraphTargets], text: Tensor) -> ContextPrior:
    """`text` has the names' vectors. Without graphs, all names are equally likely."""
    prior = ContextPrior(len(text)).to(text.device)
    centered = text - text.mean(0)
    words = centered @ torch.linalg.svd(centered, full_matrices=False).Vh[:WIDTH].T
    prior.words[:, : words.shape[1]] = words / (words.square().mean().sqrt() + 1e-6)
    prior.log_rates = (name_counts(graphs, len(text)).to(text.device) + 0.5).log().log_softmax(0)

    def loss_of(batch: Tensor) -> Tensor:
        def padded(field: str) -> Tensor:
            rows = [torch.from_numpy(getattr(graphs[i], field)[:_MAX_OBJECTS]) for i in batch]
            return pad_sequence(rows, batch_first=True, padding_value=-1).to(text.device)

        boxes, names = padded("boxes").clamp(0, 1), padded("names")
        # Detected boxes are shifted, and some objects are missed.
        boxes += 0.06 * torch.randn_like(boxes) * (boxes[..., 2:] - boxes[..., :2]).tile(2)
        real = names >= 0
        presence = real * (torch.rand_like(boxes[..., 0]) > 0.3)
        embedded = F.embedding(names.clamp(min=0), prior.embeddings())
        hidden = prior(boxes, boxes, embedded + 0.2 * torch.randn_like(embedded), presence)
        return F.cross_entropy(prior.logits(hidden[real]), names[real])

    sizes, batches = torch.tensor([len(graph.names) for graph in graphs]), []
    for _ in range(_EPOCHS * bool(graphs)):
        alike = torch.split((sizes + torch.rand(len(sizes))).argsort(), _BATCH)
        batches += [alike[index] for index in torch.randperm(len(alike))]
    optimize(prior, batches[:_MAX_STEPS], loss_of, "Training the context prior", 4e-3, 0.1)
    return prior


def name_counts(graphs: Sequence[GraphTargets], names: int) -> Tensor:
    every = [name for graph in graphs for name in graph.names.tolist()]
    return torch.bincount(torch.tensor(every, dtype=torch.int64), minlength=names).float()


def attribute_rates(graphs: Sequence[GraphTargets], text: Tensor, attributes: int) -> Tensor:
    """(N, attributes): P(attribute | name). A rare name borrows from names of similar text."""
    counts = torch.zeros(len(text), attributes)
    for graph in graphs:
        owners, labels = graph.attributes.T
        where = torch.from_numpy(graph.names[owners]), torch.from_numpy(labels)
        counts.index_put_(where, torch.ones(()), accumulate=True)
    objects = name_counts(graphs, len(text))[:, None]
    overall = (counts.sum(0) + 0.5) / (objects.sum() + attributes)
    centered = F.normalize(text - text.mean(0), dim=1).cpu()
    similar = ((10 * centered @ centered.T).exp() * (objects.T + 1e-6).sqrt()).fill_diagonal_(0)
    borrowed = F.normalize(similar, p=1, dim=1) @ ((counts + overall) / (objects + 1))
    return ((counts + 20 * (0.8 * borrowed + 0.2 * overall)) / (objects + 20)).to(text.device)
