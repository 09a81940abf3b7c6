"""Scene graphs to streams."""

import json
from dataclasses import replace

import numpy as np
import pytest
from gqa_data import Relation, SceneGraph, SceneObject, iter_scene_graphs
from gqa_knowledge import (
    STREAMS,
    Knowledge,
    KnowledgeError,
    RowLimits,
    graph_knowledge,
    merge,
    object_order,
    row_boxes,
)
from gqa_vocab import Vocabulary
from hypothesis import given, settings
from hypothesis import strategies as st

LEFT, RIGHT = "to the left of", "to the right of"


def thing(name, box=(0, 0, 10, 10), attributes=(), edges=(), **fields):
    x, y, w, h = box
    relations = [Relation(**dict(zip(("name", "object", "score"), e, strict=False))) for e in edges]
    return SceneObject(
        name=name, x=x, y=y, w=w, h=h, attributes=list(attributes), relations=relations, **fields
    )


def scene(**objects):
    return SceneGraph(width=200, height=100, objects=objects)


KITCHEN = scene(
    c=thing("cup", (150, 50, 20, 10), ["red"], [(RIGHT, "d"), ("near", "d")]),
    d=thing(" Dog", (0, 10, 100, 80), ["brown", "wet"], [(LEFT, "c"), ("sniffing", "c")]),
)


def test_rows_objects_and_boxes_of_a_small_graph(vocabulary):
    knowledge = graph_knowledge([("1", KITCHEN)], vocabulary)
    assert object_order(KITCHEN) == ["d", "c"]
    assert knowledge.rows("1", "objects") == [("dog",), ("cup",), ("pet",), ("dish",), ("animal",)]
    assert knowledge.rows("1", "attributes") == [
        ("brown", "dog"),
        ("wet", "dog"),
        ("red", "cup"),
        ("color", "dog"),
        ("color", "cup"),
    ]
    assert knowledge.rows("1", "relations") == [
        ("dog", "sniffing", "cup"),
        ("cup", "near", "dog"),
        ("dog", LEFT, "cup"),
        ("cup", RIGHT, "dog"),
    ]
    objects, attributes, relations = (knowledge.streams[name] for name in STREAMS)
    assert objects.objects.tolist() == [[0], [1], [0], [1], [0]]
    assert attributes.objects.tolist() == [[0], [0], [1], [0], [1]]
    assert relations.objects.tolist() == [[0, 1], [1, 0], [0, 1], [1, 0]]
    np.testing.assert_allclose(relations.boxes[1], [[0.75, 0.5, 0.85, 0.6], [0, 0.1, 0.5, 0.9]])


def test_cuts_take_left_right_edges_and_hypernyms_first(vocabulary):
    knowledge = graph_knowledge([("1", KITCHEN)], vocabulary, RowLimits(2, 3, 2))
    assert knowledge.labels == ["brown", "cup", "dog", "near", "red", "sniffing", "wet"]


def test_a_detected_graph_comes_best_first_with_its_own_hypernyms(vocabulary):
    graph = scene(
        a=thing("dog", (0, 0, 90, 90), edges=[("near", "b", 0.2), (LEFT, "b", 1.0)], score=0.3),
        b=thing(
            "cup",
            attributes=["big", "red"],
            edges=[("on", "a", 0.7)],
            score=0.9,
            attribute_scores=[0.1, 0.8],
            hypernyms=["vessel", "dish"],
            attribute_hypernyms=["size"],
        ),
    )
    knowledge = graph_knowledge([("1", graph)], vocabulary, source="detected")
    assert knowledge.source == "detected"
    names = [row[0] for row in knowledge.rows("1", "objects")]
    assert names == ["cup", "dog", "vessel", "pet", "dish", "animal"]
    assert [row[0] for row in knowledge.rows("1", "attributes")] == ["red", "big", "color", "size"]
    assert [row[1] for row in knowledge.rows("1", "relations")] == ["on", "near", LEFT]
    plain = graph_knowledge([("1", graph)], vocabulary, RowLimits(hypernyms=False))
    assert plain.labels == ["big", "cup", "dog", "near", "on", "red", LEFT]


@pytest.mark.parametrize(("distinct", "rows"), [(True, 1), (False, 2)])
def test_twins_give_one_row_or_two_and_exact_repeats_none(vocabulary, distinct, rows):
    twin = thing("cat", attributes=["wet", "wet"], edges=[("on", "m"), ("on", "m"), ("on", "gone")])
    graph = scene(a=twin, b=twin, m=thing("mat"))
    limits = RowLimits(distinct=distinct, hypernyms=False)
    knowledge = graph_knowledge([("1", graph)], vocabulary, limits)
    assert knowledge.rows("1", "objects") == [("cat",)] * rows + [("mat",)]
    assert knowledge.rows("1", "attributes") == [("wet", "cat")] * rows
    assert knowledge.rows("1", "relations") == [("cat", "on", "mat")] * rows


def test_without_hypernyms_every_row_has_the_graphs_own_labels(vocabulary):
    knowledge = graph_knowledge([("1", KITCHEN)], vocabulary, RowLimits(hypernyms=False))
    assert knowledge.rows("1", "objects") == [("dog",), ("cup",)]
    assert knowledge.rows("1", "attributes") == [("brown", "dog"), ("wet", "dog"), ("red", "cup")]


def test_plurals_merge_in_every_stream_only_when_asked(vocabulary):
    graph = scene(
        a=thing("Dogs", (0, 0, 50, 50), ["wet"], [("near", "b")], hypernyms=["pets"]),
        b=thing("dog", attributes=["wet"]),
    )
    apart = graph_knowledge([("1", graph)], vocabulary)
    assert apart.rows("1", "objects") == [("dogs",), ("dog",), ("pets",), ("pet",), ("animal",)]
    assert apart.rows("1", "relations") == [("dogs", "near", "dog")]
    merged = graph_knowledge([("1", graph)], vocabulary, RowLimits(merge_plurals=True))
    assert merged.rows("1", "objects") == [("dog",), ("pet",), ("animal",)]
    assert merged.rows("1", "attributes") == [("wet", "dog")]
    assert merged.rows("1", "relations") == [("dog", "near", "dog")]


DOUBTFUL = RowLimits(distinct=False, probabilities=True, scene=True)


def with_probs(knowledge, name):
    stream = knowledge.streams[name]
    columns = stream.objects[:, 0], stream.scores, stream.probs, stream.hypernyms
    return [
        (row[len(row) // 3], int(item), round(float(score), 3), round(float(prob), 3), bool(flag))
        for row, item, score, prob, flag in zip(knowledge.rows("1", name), *columns, strict=True)
    ]


def test_probabilities_reach_every_stream_and_survive_saving(vocabulary, contents, tmp_path):
    graph = scene(
        b=thing(
            "cup", score=0.4, attributes=["wet"], edges=[("on", "a", 0.108), ("near", "a", 0.01)]
        ),
        a=thing(
            "dog",
            attributes=["brown"],
            score=0.9,
            name_probs={"dog": 0.6, "cat": 0.3, "cup": 0.04},
            attribute_probs={
                "color": {"brown": 0.5, "red": 0.2},
                "mood": {"red": 0.1, "sad": 0.02},
            },
        ),
    )
    graph.location, graph.attribute_probs = "indoors", {"location": {"indoors": 0.8}}
    knowledge = graph_knowledge([("1", graph)], vocabulary, DOUBTFUL)
    assert with_probs(knowledge, "objects") == [
        ("dog", 0, 0.9, 0.6, False),
        ("cup", 1, 0.4, 1, False),
        ("scene", 2, 1, 1, False),
        ("cat", 0, 0.9, 0.3, False),
        ("pet", 0, 0.9, 0.6, True),
        ("dish", 1, 0.4, 1, True),
        ("animal", 0, 0.9, 0.9, True),  # as a dog or as a cat
    ]
    assert with_probs(knowledge, "attributes") == [
        ("wet", 1, 0.4, 1, False),
        ("indoors", 2, 1, 0.8, False),
        ("brown", 0, 0.9, 0.5, False),
        ("red", 0, 0.9, 0.2, False),
        ("color", 0, 0.9, 0.7, True),
    ]
    assert with_probs(knowledge, "relations") == [("on", 1, 0.4, 0.3, False)]  # 0.108 / 0.4 / 0.9
    assert knowledge.streams["objects"].boxes[2].tolist() == [[0, 0, 1, 1]]
    knowledge.save(tmp_path / "knowledge.safetensors")
    assert contents(Knowledge.load(tmp_path / "knowledge.safetensors")) == contents(knowledge)

    plain = graph_knowledge([("1", graph)], vocabulary, RowLimits(hypernyms=False))
    assert plain.labels == ["brown", "cup", "dog", "near", "on", "wet"]
    assert plain.streams["objects"].probs is None
    with pytest.raises(KnowledgeError, match="differ in shape"):
        merge([plain, knowledge])


@pytest.mark.parametrize(
    "fields", [{"score": 7.5}, {"name_probs": {"dog": -1.0}}, {"edges": [("on", "a", np.nan)]}]
)
def test_a_score_that_is_no_probability_is_refused(vocabulary, fields):
    graphs = [("1", KITCHEN), ("2", scene(a=thing("dog", **fields)))]
    with pytest.raises(KnowledgeError, match=r"'2'.*not a probability"):
        graph_knowledge(graphs, vocabulary, DOUBTFUL)


def test_only_the_best_detections_and_the_first_types_are_read(vocabulary):
    types = {"color": {"red": 0.5}, "wetness": {"wet": 0.9}}
    graph = scene(
        a=thing("cat", score=0.2),
        b=thing("cup", score=0.6, attribute_probs=types, edges=[("on", "a")]),
        c=thing("mat"),
    )
    limits = replace(DOUBTFUL, hypernyms=False, detections=1, attribute_types=1)
    assert graph_knowledge([("1", graph)], vocabulary, limits).labels == ["cup", "mat", "red"]


def test_by_score_the_rows_of_unlikely_objects_are_cut_first(vocabulary):
    graph = scene(
        a=thing(
            "cat", score=0.9, attribute_probs={"color": {"red": 0.5}}, edges=[("on", "c", 0.4)]
        ),
        b=thing(
            "cup", score=0.2, attribute_probs={"size": {"big": 0.9}}, edges=[("on", "c", 0.19)]
        ),
        c=thing("mat"),
    )

    def kept(by_score):
        limits = replace(DOUBTFUL, attributes=1, relations=1, by_score=by_score)
        knowledge = graph_knowledge([("1", graph)], vocabulary, limits)
        return knowledge.rows("1", "attributes") + knowledge.rows("1", "relations")

    assert kept(by_score=False) == [("big", "cup"), ("cup", "on", "mat")]
    assert kept(by_score=True) == [("red", "cat"), ("cat", "on", "mat")]


def test_categories_are_hypernyms_on_request():
    graphs, limits = [("1", scene(a=thing("shirts")))], RowLimits(categories=True)
    assert graph_knowledge(graphs, Vocabulary.empty(), limits).labels == ["clothing", "shirts"]
    assert graph_knowledge(graphs, Vocabulary.empty()).labels == ["shirts"]


def test_many_graphs_keep_their_own_rows_and_ids(vocabulary):
    graphs = [(str(i), scene(a=thing(f"thing {i % 700}"))) for i in range(1024)]
    knowledge = graph_knowledge(graphs, vocabulary)
    assert all(knowledge.rows(i, "objects") == [(g.objects["a"].name,)] for i, g in graphs)
    with pytest.raises(KnowledgeError, match="'3' appears twice"):
        graph_knowledge([*graphs, graphs[3]], vocabulary)


def test_a_row_has_the_boxes_of_all_that_it_stands_for(vocabulary):
    graph = scene(
        big=thing("cat", (0, 0, 200, 100), ["wet", "wet"], [("near", "dog")]),
        dog=thing("dog", (0, 0, 100, 100)),
        small=thing("cat", (100, 50, 50, 25), ["brown"], [("near", "dog")]),
    )
    big, dog, small = [0, 0, 1, 1], [0, 0, 0.5, 1], [0.5, 0.5, 0.75, 0.75]
    knowledge = graph_knowledge([("1", graph)], vocabulary)
    found = {
        labels: boxes.tolist()
        for name, stream in row_boxes(graph, vocabulary).items()
        for labels, boxes in zip(knowledge.rows("1", name), stream, strict=True)
    }
    assert found == {
        ("cat",): [[big], [small]],
        ("dog",): [[dog]],
        ("pet",): [[dog]],
        ("animal",): [[big], [small], [dog]],
        ("wet", "cat"): [[big]],
        ("brown", "cat"): [[small]],
        ("color", "cat"): [[small]],
        ("cat", "near", "dog"): [[big, dog], [small, dog]],
    }


@pytest.mark.parametrize(
    ("box", "corners"),
    [
        ((50, 50, 0, 0), [0.25, 0.5, 0.25, 0.5]),
        ((-20, -5, 500, 30), [0, 0, 1, 0.25]),
        ((300, 300, 5, 5), [1, 1, 1, 1]),
        ((100, 50, -30, 25), [0.5, 0.5, 0.5, 0.75]),
    ],
)
def test_odd_boxes_are_clipped(vocabulary, box, corners):
    knowledge = graph_knowledge([("0", scene()), ("1", scene(a=thing("mat", box)))], vocabulary)
    assert knowledge.streams["objects"].offsets.tolist() == [0, 0, 1]
    assert knowledge.streams["objects"].boxes.tolist() == [[corners]]


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        ([("7", scene()), ("7", scene())], "'7' appears twice"),
        ([("7", SceneGraph(width=0, height=5, objects={"a": thing("cat")}))], "'7'.*0 x 5"),
        ([("7", scene(a=thing("  ")))], "'7'.*blank"),
        ([("7", scene(a=thing("cup " * 3000)))], "'7'.*longer than 100 characters"),
    ],
)
def test_bad_graphs_are_named(vocabulary, graphs, message):
    with pytest.raises(KnowledgeError, match=message):
        graph_knowledge(graphs, vocabulary)


def test_bad_requests_are_named(vocabulary, tmp_path):
    knowledge = graph_knowledge([("1", KITCHEN)], vocabulary)
    with pytest.raises(KnowledgeError, match="no image '2'"):
        knowledge.rows("2", "objects")
    with pytest.raises(KnowledgeError, match="no stream 'regions'"):
        knowledge.rows("1", "regions")
    with pytest.raises(KnowledgeError, match="limit on relations"):
        RowLimits(relations=-1)
    with pytest.raises(KnowledgeError, match="detected, ground-truth"):
        merge([knowledge, graph_knowledge([], vocabulary, source="detected")])
    knowledge.save(path := tmp_path / "knowledge.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(KnowledgeError, match=r"knowledge\.safetensors"):
        Knowledge.load(path)


ids = st.sampled_from("abcde")
things = st.builds(
    thing,
    name=st.sampled_from(["dog", "dogs", "cat", "animal", "caffè latte"]),
    box=st.tuples(*[st.integers(-20, 250)] * 4),
    attributes=st.lists(st.sampled_from(["red", "brown", "wet"]), max_size=3),
    edges=st.lists(st.tuples(st.sampled_from(["on", LEFT]), ids), max_size=3),
    score=st.sampled_from([None, 0.25, 0.5]),
)
worlds = st.dictionaries(
    st.sampled_from(["1", "01", "n1", "é"]),
    st.dictionaries(ids, things).map(lambda objects: scene(**objects)),
)
any_limits = st.builds(RowLimits, *[st.integers(1, 6)] * 3, *[st.booleans()] * 3)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)


def of_image(knowledge, image_id):
    image, parts = knowledge.index(image_id), []
    for name, stream in knowledge.streams.items():
        rows = slice(*stream.offsets[image : image + 2])
        parts += [knowledge.rows(image_id, name), stream.objects[rows].tolist()]
        parts += [stream.boxes[rows].tolist()]
    return parts


@seeded
@given(world=worlds, limits=any_limits)
def test_rows_depend_on_the_graph_alone_and_survive_saving(
    vocabulary, contents, tmp_path_factory, world, limits
):
    knowledge = graph_knowledge(world.items(), vocabulary, limits)
    knowledge.save(path := tmp_path_factory.getbasetemp() / "graphs.safetensors")
    assert contents(Knowledge.load(path)) == contents(knowledge)
    for image_id, graph in world.items():
        backwards = scene(**dict(reversed(graph.objects.items())))
        alone = graph_knowledge([(image_id, backwards)], vocabulary, limits)
        assert of_image(alone, image_id) == of_image(knowledge, image_id)
        for name, matches in row_boxes(graph, vocabulary, limits).items():
            assert len(matches) <= getattr(limits, name)
            assert [boxes[0].tolist() for boxes in matches] == alone.streams[name].boxes.tolist()
            assert limits.distinct or all(len(boxes) == 1 for boxes in matches)
        if not limits.distinct:
            # What a graph reasoner relies on: row i is object i, and no row points past them.
            kept = object_order(graph)[: limits.objects]
            spell = vocabulary.singular if limits.merge_plurals else str
            names = [(spell(graph.objects[object_id].name),) for object_id in kept]
            assert alone.rows(image_id, "objects")[: len(kept)] == names
            assert all((stream.objects < len(kept)).all() for stream in alone.streams.values())


@seeded
@given(first=worlds, second=worlds)
def test_merging_keeps_each_image_as_its_first_part_had_it(vocabulary, first, second):
    parts = [graph_knowledge(world.items(), vocabulary) for world in (first, second)]
    merged = merge(parts)
    assert merged.image_ids == list(first | second)
    for image_id in merged.image_ids:
        assert of_image(merged, image_id) == of_image(parts[image_id not in first], image_id)


@pytest.mark.real_data
def test_real_graphs_lose_no_edge_below_the_limits(shared_data):
    path = next((shared_data / "gqa-en").rglob("val_sceneGraphs.json"))
    limits = RowLimits(9999, 9999, 9999)
    knowledge = graph_knowledge(iter_scene_graphs(path), Vocabulary.empty(), limits)
    graphs = json.loads(path.read_text())
    assert knowledge.image_ids == list(graphs)
    for image_id, graph in graphs.items():
        objects = graph["objects"]
        triples = {
            (subject["name"], edge["name"], objects[edge["object"]]["name"])
            for subject in objects.values()
            for edge in subject["relations"]
        }
        assert sorted(knowledge.rows(image_id, "relations")) == sorted(triples)
