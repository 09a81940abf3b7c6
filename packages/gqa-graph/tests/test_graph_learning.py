"""Small tasks that can be learned only by the means that each is meant to show."""

import math

import pytest
import torch
from gqa_graph import AlignmentLoss, GraphConfig, GraphReasoner, PaddedGraphs, Vectors
from torch import nn
from torch.nn import functional as F

NODES, COLOURS, DIM = 5, 4, 32
PREDICATE = NODES + COLOURS  # labels: names, then colours, then this


def ring_task(batch):
    """Named, coloured nodes in a random ring. What colour is two edges on from the named one?"""
    names = torch.rand(batch, NODES).argsort()
    colours = torch.randint(COLOURS, (batch, NODES))
    node = torch.arange(NODES)
    edges = torch.stack([node, torch.full_like(node, PREDICATE), (node + 1) % NODES], 1)
    graphs = PaddedGraphs(
        names, torch.zeros(batch, NODES, 4), NODES + colours[..., None], edges.expand(batch, -1, -1)
    )
    return graphs, names[:, :1], colours[:, 2]


def test_it_learns_to_follow_two_edges():
    torch.manual_seed(0)
    model = GraphReasoner(GraphConfig(COLOURS, DIM, DIM, layers=2, heads=2, edge_dim=8, dropout=0))
    table = torch.randn(PREDICATE + 1, DIM)
    vectors = Vectors(table, table, table[NODES:PREDICATE])

    def logits(graphs, ids):
        mask = torch.ones_like(ids, dtype=torch.bool)
        return model(table[ids], mask, torch.zeros(len(ids), DIM), graphs, vectors, ids=ids).logits

    optimizer = torch.optim.Adam(model.parameters(), 5e-3, fused=True)
    for _ in range(110):
        graphs, ids, answers = ring_task(48)
        optimizer.zero_grad()
        F.cross_entropy(logits(graphs, ids), answers).backward()
        optimizer.step()

    graphs, ids, answers = ring_task(300)
    edgeless = graphs._replace(edges=graphs.edges[:, :0])
    assert (logits(graphs, ids).argmax(1) == answers).float().mean() > 0.95
    assert (logits(edgeless, ids).argmax(1) == answers).float().mean() < 0.65


def graphs_of(names):
    nothing = names.new_zeros(*names.shape, 0), names.new_zeros(len(names), 0, 3)
    return PaddedGraphs(names, torch.zeros(*names.shape, 4), *nothing).pack()


def test_alignment_loss_matches_a_calculation_by_hand():
    # Word i is label i, and they are at right angles. Image 0 holds label 0 twice, image 1 both.
    vectors = Vectors(torch.eye(2), torch.eye(2), torch.eye(2))
    ids, mask = torch.tensor([[0, 1], [1, 0]]), torch.tensor([[True, False], [True, False]])
    loss = AlignmentLoss(weight=1)(ids, mask, graphs_of(torch.tensor([[0, 0], [0, 1]])), vectors)

    same, other, nothing = math.exp(10), 1, math.exp(4)
    both = same + other + nothing
    chances = (same + nothing) / (same + nothing + both), both / (other + nothing + both)
    assert loss.item() == pytest.approx(-sum(map(math.log, chances)) / 2, rel=1e-4)


def test_alignment_alone_finds_what_foreign_words_mean():
    torch.manual_seed(0)
    words, labels = (nn.Parameter(torch.randn(12, 128) * 0.1) for _ in range(2))
    meaning, align = torch.randperm(12), AlignmentLoss()
    optimizer = torch.optim.Adam([words, labels], 0.02)
    for _ in range(60):
        spoken = torch.randint(12, (32, 3))  # three things in the image; the question names one
        ids, graphs = spoken[:, :1], graphs_of(meaning[spoken])
        optimizer.zero_grad()
        align(ids, ids >= 0, graphs, Vectors(words, labels, labels)).backward()
        optimizer.step()
    assert torch.equal((words @ F.normalize(labels).T).argmax(1), meaning)
