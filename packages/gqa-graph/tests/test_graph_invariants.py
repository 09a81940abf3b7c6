"""What must not change an answer, what must, and which inputs are refused."""

from dataclasses import replace
from typing import NamedTuple

import pytest
import torch
from gqa_graph import (
    AlignmentLoss,
    GraphConfig,
    GraphError,
    GraphReasoner,
    PaddedGraphs,
    Uncertainty,
    Vectors,
    collate,
)
from torch.nn import functional as F

WORDS, LABELS, ANSWERS, WIDTH, DIM = 20, 12, 5, 6, 16
CONFIG = GraphConfig(ANSWERS, WIDTH, DIM, layers=2, heads=2, edge_dim=8)
FULL = replace(CONFIG, comparisons=True, uncertainty=True)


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


def uncertain(graphs):
    """The packed graphs with a second name for every node, and random probabilities."""
    torch.manual_seed(2)
    node = torch.arange(len(graphs.names))
    graphs = graphs._replace(other_names=torch.stack([node, (graphs.names + 3) % LABELS], 1))
    return graphs._replace(uncertainty=Uncertainty(*map(torch.rand_like, graphs.probabilities())))


@pytest.fixture(params=[CONFIG, FULL], ids=["basic", "full"])
def model(request):
    torch.manual_seed(0)
    return GraphReasoner(request.param).eval()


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


def test_questions_share_an_image(model):
    given, image = case(), torch.tensor([3, 0, 0, 2])
    batch = collate(given.graphs.pack(), given.ids, given.mask, image)
    shared = model.reason(given.words, given.summary, batch, given.vectors)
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


def test_a_mask_may_have_gaps(model):
    given = case()
    order = torch.tensor([5, 0, 1, 4, 2, 3])  # the first four words keep their order
    given = given._replace(mask=given.mask & (torch.arange(6) < 4))
    moved = given._replace(
        words=given.words[:, order], mask=given.mask[:, order], ids=given.ids[:, order]
    )
    assert_same(moved.ask(model).logits, given.ask(model).logits)
    assert_same(moved.ask(model).word_attention, given.ask(model).word_attention[..., order])


@pytest.mark.parametrize("part", Uncertainty._fields)
def test_every_probability_counts_for_its_own_image_alone(model, part):
    given = case([5, 4])
    given = given._replace(graphs=uncertain(given.graphs.pack()))
    probs, rows = given.graphs.uncertainty, getattr(given.graphs, part, None)
    node = torch.arange(9) if part in ("scores", "names") else rows[:, 0]
    lowered = getattr(probs, part) * torch.where(node < 5, 0.1, 1.0)
    changed = given.with_graphs(uncertainty=probs._replace(**{part: lowered}))
    before, after = given.ask(model).logits, changed.ask(model).logits
    assert (before[0] - after[0]).abs().max() > 1e-3
    assert_same(before[1], after[1])


def test_an_impossible_label_is_as_good_as_none(model):
    given = case([5, 3])
    graphs = given.graphs.pack()
    # Both graphs keep an attribute, as copying would otherwise have to pick an impossible one.
    more = uncertain(graphs)._replace(
        attributes=torch.cat([graphs.attributes, torch.tensor([[1, 7], [6, 2]])]), uncertainty=None
    )
    probs = more.probabilities()
    probs.other_names.zero_()
    probs.attributes[-2:] = 0
    doubtful = given._replace(graphs=more._replace(uncertainty=probs))
    torch.testing.assert_close(
        doubtful.ask(model).logits, given.ask(model).logits, atol=2e-3, rtol=0
    )


def test_a_node_reads_its_own_region_and_no_other():
    torch.manual_seed(0)
    model, given = GraphReasoner(replace(FULL, feature_width=7)).eval(), case([2, 2])
    graphs = given.graphs.pack()._replace(regions=torch.tensor([2, -1, -1, 0]))
    features = torch.randn(3, 7)

    def logits(spoiled_row):
        own = features.index_add(
            0, torch.tensor(spoiled_row).long(), torch.randn(len(spoiled_row), 7)
        )
        return model(*given[:3], graphs, given.vectors, ids=given.ids, features=own).logits

    changed = [((logits([row]) - logits([])).abs().amax(1) > 1e-4).tolist() for row in range(3)]
    assert changed == [[False, True], [False, False], [True, False]]
    with pytest.raises(GraphError, match="at least 3 rows of feature_width 7"):
        model(*given[:3], graphs, given.vectors, ids=given.ids, features=features[:2])


def test_gradients_match_finite_differences(model):
    given = case([0, 1, 2, 3] * 4 + [90, 2])  # in two groups
    given = given._replace(graphs=uncertain(given.graphs.pack()))
    assert len(collate(given.graphs, given.ids, given.mask).layout.groups) > 1
    weights, direction = torch.randn(18, ANSWERS), torch.randn_like(given.words)

    def total(step):
        moved = given._replace(words=given.words + step * direction)
        return (moved.ask(model).logits * weights).sum()

    (slope,) = torch.autograd.grad(total(step := torch.zeros((), requires_grad=True)), step)
    with torch.no_grad():
        assert float(slope) == pytest.approx(float(total(1e-3) - total(-1e-3)) / 2e-3, rel=0.03)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("counts", [(0, 0), (1, 1), (0, 4)], ids=["empty", "edgeless", "mixed"])
def test_bare_graphs_and_wordless_questions_stay_finite(model, counts, bfloat16):
    given = case(counts)
    given.mask[1] = False
    given.vectors.words[given.ids[0, 0]] = 0  # an unknown word
    tables = [table.requires_grad_() for table in given.vectors]
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        output = given.ask(model.train())
        batch = collate(given.graphs.pack(), given.ids, given.mask)
        extra = AlignmentLoss()(batch, given.vectors.words, given.vectors.labels)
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
        ({"names": torch.full((9,), LABELS)}, "there is no label 12"),
        ({"names": torch.zeros(9)}, "names must be int64"),
        ({"boxes": torch.full((9, 4), 640.0)}, r"scaled to \[0, 1\]"),
        ({"boxes": torch.tensor([0.5, 0.5, 0.1, 0.1]).expand(9, 4)}, "x1 <= x2"),
        ({"attributes": torch.tensor([[9, 0]])}, "attributes: there is no node 9"),
        ({"edges": torch.tensor([[0, 0, 5]])}, "joins two images"),
        ({"uncertainty": Uncertainty(*torch.full((6, 9), 2.0))}, "scores must be 9 probabilities"),
        ({"regions": torch.zeros(9)}, "regions must be int64"),
    ],
)
def test_malformed_graphs_are_refused(model, changes, message):
    given = case()
    with pytest.raises(GraphError, match=message):
        given._replace(graphs=given.graphs.pack()._replace(**changes)).ask(model)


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
