"""The graph reasoner gets back the graph that its streams were made from."""

import torch
from gqa_challenge.data.loader import Rows
from gqa_challenge.models.graph import join_streams
from gqa_data import Relation, SceneGraph, SceneObject
from gqa_knowledge import RowLimits, graph_knowledge
from gqa_vocab import Vocabulary


def thing(name, side, attributes=(), relations=(), hypernyms=()):
    return SceneObject(
        name=name,
        x=0,
        y=0,
        w=side,
        h=side,
        attributes=list(attributes),
        relations=[Relation(name=predicate, object=target) for predicate, target in relations],
        hypernyms=list(hypernyms),
    )


def test_streams_join_into_their_graphs():
    scenes = {
        "pet": {"a": thing("dog", 50, ["brown"], hypernyms=["animal"])},
        "empty": {},
        "desk": {
            "a": thing("table", 100, hypernyms=["furniture"]),
            "b": thing("cup", 50, ["red"]),
            "c": thing("cup", 25, ["blue"], [("on", "a")]),
        },
    }
    knowledge = graph_knowledge(
        ((key, SceneGraph(width=100, height=100, objects=each)) for key, each in scenes.items()),
        Vocabulary.empty(),
        RowLimits(distinct=False),
    )

    def filled(values):
        values = torch.tensor(values).flatten(1)
        values = values if values.is_floating_point() else values.long()
        return torch.cat([values, torch.zeros_like(values)])

    graphs = join_streams(
        {
            name: Rows(
                filled(s.labels), torch.tensor(s.counts), filled(s.objects), filled(s.boxes), 0
            )
            for name, s in knowledge.streams.items()
        }
    )

    def spelled(rows):
        return [(node, knowledge.labels[label], *rest) for node, label, *rest in rows.tolist()]

    assert graphs.counts.tolist() == [1, 0, 3]
    assert spelled(graphs.named()) == [(0, "dog"), (1, "table"), (2, "cup"), (3, "cup")]
    assert graphs.boxes[:, 2].tolist() == [0.5, 1, 0.5, 0.25]
    assert spelled(graphs.attributes) == [(0, "brown"), (2, "red"), (3, "blue")]
    assert spelled(graphs.hypernyms) == [(0, "animal"), (1, "furniture")]
    assert spelled(graphs.edges) == [(3, "on", 1)]
