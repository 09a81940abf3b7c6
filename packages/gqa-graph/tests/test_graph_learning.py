"""Small tasks that can be learned only by the means that each is meant to show."""

import math

import pytest
import torch
from gqa_graph import AlignmentLoss, GraphConfig, GraphReasoner, PaddedGraphs, Vectors, collate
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


def same_task(batch, colours=12):
    """Have two named nodes the same colour, or a different one? Words: names, same, different."""
    names, colour = torch.rand(batch, NODES).argsort(), torch.randint(colours, (batch, NODES))
    same, asks_same = torch.rand(2, batch) < 0.5
    colour[:, 1] = (colour[:, 0] + torch.randint(1, colours, (batch,)) * ~same) % colours
    nothing = torch.zeros(batch, 0, 3, dtype=torch.int64)
    graphs = PaddedGraphs(
        names, torch.zeros(batch, NODES, 4), NODES + 2 + colour[..., None], nothing
    )
    ids = torch.cat([names[:, :2], NODES + asks_same[:, None]], 1)
    return graphs, ids, (same == asks_same).long()


@pytest.mark.parametrize(("comparisons", "low", "high"), [(True, 0.95, 1), (False, 0, 0.65)])
def test_same_and_different_are_learned_through_comparisons(comparisons, low, high):
    torch.manual_seed(0)
    config = GraphConfig(2, 128, DIM, layers=1, heads=2, dropout=0, comparisons=comparisons)
    model, table, states = GraphReasoner(config), torch.randn(19, 128), torch.randn(19, DIM)

    def logits(graphs, ids):
        words, vectors = states[ids], Vectors(table, table, torch.zeros(2, 128))
        return model(words, ids >= 0, words[:, 2], graphs, vectors, ids=ids).logits

    optimizer = torch.optim.Adam(model.parameters(), 5e-3, fused=True)
    for _ in range(80):
        graphs, ids, answers = same_task(48)
        optimizer.zero_grad()
        F.cross_entropy(logits(graphs, ids), answers).backward()
        optimizer.step()
    graphs, ids, answers = same_task(300)
    assert low <= (logits(graphs, ids).argmax(1) == answers).float().mean() <= high


def graphs_of(names):
    nothing = names.new_zeros(*names.shape, 0), names.new_zeros(len(names), 0, 3)
    return PaddedGraphs(names, torch.zeros(*names.shape, 4), *nothing).pack()


def test_alignment_loss_matches_a_calculation_by_hand():
    # Word i is label i, and they are at right angles. Image 0 holds label 0 twice, image 1 both.
    ids, mask = torch.tensor([[0, 1], [1, 0]]), torch.tensor([[True, False], [True, False]])
    batch = collate(graphs_of(torch.tensor([[0, 0], [0, 1]])), ids, mask)
    loss = AlignmentLoss(weight=1)(batch, torch.eye(2), torch.eye(2))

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
        align(collate(graphs, ids, ids >= 0), words, labels).backward()
        optimizer.step()
    assert torch.equal((words @ F.normalize(labels).T).argmax(1), meaning)
