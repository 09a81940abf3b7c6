"""What must not change an answer, what must, and which inputs are refused."""

from typing import NamedTuple

import pytest
import torch
from gqa_graph import (
    AlignmentLoss,
    GraphConfig,
    GraphError,
    GraphReasoner,
    PaddedGraphs,
    Vectors,
)
from torch.nn import functional as F

WORDS, LABELS, ANSWERS, WIDTH, DIM = 20, 12, 5, 6, 16
CONFIG = GraphConfig(ANSWERS, WIDTH, DIM, layers=2, heads=2, edge_dim=8)


class Case(NamedTuple):
    words: torch.Tensor
    mask: torch.Tensor
    summary: torch.Tensor
    graphs: PaddedGraphs
    vectors: Vectors
    ids: torch.Tensor

    def ask(self, model):
        return model(*self[:-1], ids=self.ids)

    def rows(self, index):
        graphs = PaddedGraphs(*(part[index] for part in self.graphs))
        return Case(*(part[index] for part in self[:3]), graphs, self.vectors, self.ids[index])

    def with_graphs(self, **changes):
        return self._replace(graphs=self.graphs._replace(**changes))


def case(counts=(5, 1, 0, 3), longest=6):
    """Random questions about random graphs with these numbers of nodes."""
    torch.manual_seed(1)
    counts = torch.tensor(counts)
    batch, most = len(counts), int(counts.max())
    names = torch.randint(LABELS, (batch, most))
    names[torch.arange(most) >= counts[:, None]] = -1
    corners = torch.rand(batch, most, 2, 2).sort(2).values.flatten(2)
    edges = (torch.rand(batch, 7, 3) * counts[:, None, None]).long()
    edges[..., 1] = torch.randint(LABELS, (batch, 7)).masked_fill(counts[:, None] < 2, -1)
    attributes, hypernyms = torch.randint(-4, LABELS, (2, batch, most, 2))
    return Case(
        torch.randn(batch, longest, DIM),
        torch.arange(longest) < torch.randint(1, longest + 1, (batch, 1)),
        torch.randn(batch, DIM),
        PaddedGraphs(names, corners, attributes, edges, hypernyms),
        Vectors(*(torch.randn(rows, WIDTH) for rows in (WORDS, LABELS, ANSWERS))),
        torch.randint(WORDS, (batch, longest)),
    )


@pytest.fixture
def model():
    torch.manual_seed(0)
    return GraphReasoner(CONFIG).eval()


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=1e-4, rtol=1e-4)


def test_padding_changes_no_logit(model):
    given = case()
    names, boxes, attributes, edges, hypernyms = given.graphs
    spoiled = given.words.masked_fill(~given.mask[..., None], torch.nan)
    padded = Case(
        F.pad(spoiled, (0, 0, 0, 3), value=torch.nan),
        F.pad(given.mask, (0, 3)),
        given.summary,
        PaddedGraphs(
            F.pad(names, (0, 2), value=-1),
            F.pad(boxes, (0, 0, 0, 2), value=torch.nan),
            F.pad(F.pad(attributes, (0, 1), value=-1), (0, 0, 0, 2), value=3),
            F.pad(edges, (0, 0, 0, 4), value=-1),
            F.pad(hypernyms, (0, 0, 0, 2), value=3),
        ),
        given.vectors,
        F.pad(given.ids, (0, 3), value=999),
    )
    assert_same(padded.ask(model).logits, given.ask(model).logits)


def test_batch_mates_change_no_logit_and_no_attention(model):
    # Sizes so far apart that the batch is split into groups of different widths.
    given = case([0, 1, 2, 3] * 10 + [9, 40, 25] * 4)
    together = given.ask(model)
    for row in (0, 1, 7, 39, 40, 41, 51):
        for alone, among in zip(given.rows([row]).ask(model), together, strict=True):
            assert_same(alone[0], among[row])


def test_order_of_nodes_and_edges_changes_no_logit(model):
    given = case()
    names, boxes, attributes, edges, hypernyms = given.graphs
    order = torch.tensor([3, 0, 4, 2, 1])
    edges = edges.flip(1)
    edges[..., ::2] = order.argsort()[edges[..., ::2]]
    graphs = PaddedGraphs(
        names[:, order], boxes[:, order], attributes[:, order].flip(2), edges, hypernyms[:, order]
    )
    before, after = given.ask(model), given._replace(graphs=graphs).ask(model)
    assert_same(after.logits, before.logits)
    assert_same(after.row_attention[0], before.row_attention[0][:, order])


def test_questions_share_an_encoded_image(model):
    given, image = case(), torch.tensor([3, 0, 0, 2])
    encoded = model.encode(given.graphs.pack(), given.vectors)
    shared = model.reason(*given[:3], encoded, image, ids=given.ids)
    copied = given._replace(graphs=given.rows(image).graphs).ask(model)
    assert_same(shared.logits, copied.logits)
    assert shared.word_attention is None
    assert shared.row_attention is None


@pytest.mark.parametrize("part", [*PaddedGraphs._fields, "direction"])
def test_every_part_of_a_graph_counts(model, part):
    given = case([5])
    graphs = given.graphs
    changes = {
        "names": {"names": (graphs.names + 1) % LABELS},
        "boxes": {"boxes": graphs.boxes / 2},
        "attributes": {"attributes": graphs.attributes.roll(1, 1)},
        "hypernyms": {"hypernyms": None},
        "edges": {"edges": graphs.edges[:, :0]},
        "direction": {"edges": graphs.edges.flip(2)},
    }
    changed = given.with_graphs(**changes[part])
    assert (changed.ask(model).logits - given.ask(model).logits).abs().max() > 1e-2


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("counts", [(0, 0), (1, 1), (0, 4)], ids=["empty", "edgeless", "mixed"])
def test_bare_graphs_and_wordless_questions_stay_finite(model, counts, bfloat16):
    given = case(counts)
    given.mask[1] = False
    given.vectors.words[given.ids[0, 0]] = 0  # an unknown word
    tables = [table.requires_grad_() for table in given.vectors]
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        output = given.ask(model.train())
        extra = AlignmentLoss()(given.ids, given.mask, given.graphs.pack(), given.vectors)
    (output.logits.sum() + extra).backward()
    assert all(part.isfinite().all() for part in (*output, extra))
    assert all(weight.grad.isfinite().all() for weight in (*model.parameters(), *tables))
    assert not given.vectors.words.grad[given.ids[0, 0]].any()


def test_attention_covers_real_words_and_nodes_only(model):
    given = case()
    _, on_words, on_nodes = given.ask(model)
    assert on_words.shape == (4, CONFIG.layers + 1, 6)
    assert torch.equal(on_words > 0, given.mask[:, None].expand_as(on_words))
    assert torch.equal(on_nodes > 0, (given.graphs.names >= 0)[:, None].expand_as(on_nodes))
    assert_same(on_words.sum(2), torch.ones(4, 3))
    assert_same(on_nodes.sum(2), torch.tensor([[1.0], [1], [0], [1]]).expand(4, 3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": torch.tensor([5, 1, 0, 2])}, "share the 9 names"),
        ({"names": torch.full((9,), LABELS)}, "names: there is no label 12"),
        ({"names": torch.zeros(9)}, "names must be int64"),
        ({"boxes": torch.full((9, 4), 640.0)}, r"scaled to \[0, 1\]"),
        ({"boxes": torch.tensor([0.5, 0.5, 0.1, 0.1]).expand(9, 4)}, "x1 <= x2"),
        ({"attributes": torch.tensor([[9, 0]])}, "attributes: there is no node 9"),
        ({"edges": torch.tensor([[0, 0, 5]])}, "joins two images"),
    ],
)
def test_malformed_graphs_are_refused(model, changes, message):
    given = case()
    with pytest.raises(GraphError, match=message):
        model.encode(given.graphs.pack()._replace(**changes), given.vectors)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c._replace(mask=c.mask.float()), "word_mask must be bool"),
        (lambda c: c._replace(ids=c.ids + WORDS), "there is no word"),
        (lambda c: c._replace(words=c.words[..., :3]), "words must be"),
        (lambda c: c._replace(graphs=c.rows([0]).graphs), "4 questions about 1 images"),
        (lambda c: c.with_graphs(edges=torch.ones(4, 1, 3).long()), "ends at a padding node"),
        (lambda c: c._replace(vectors=c.vectors._replace(answers=c.vectors.words)), "5 answers"),
        (lambda c: c._replace(vectors=c.vectors._replace(labels=c.summary)), "vectors of labels"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(model, spoil, message):
    with pytest.raises(GraphError, match=message):
        spoil(case()).ask(model)


@pytest.mark.parametrize("changes", [{"heads": 5}, {"layers": 0}, {"dropout": 1.0}])
def test_impossible_settings_are_refused(changes):
    with pytest.raises(GraphError, match=next(iter(changes))):
        GraphConfig(ANSWERS, **changes)
