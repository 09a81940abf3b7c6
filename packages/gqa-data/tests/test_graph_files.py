import json

import pytest
from gqa_data import (
    MAX_OBJECTS,
    DataError,
    Relation,
    SceneGraph,
    SceneObject,
    read_scene_graphs,
    write_scene_graphs,
)
from hypothesis import given, settings
from hypothesis import strategies as st

CAT = {"name": "cat", "x": -3, "y": 2, "w": 0, "h": 900, "attributes": ["grey"], "relations": []}


def read(tmp_path, objects, width=10):
    path = tmp_path / "graphs.json"
    path.write_text(json.dumps({"07": {"width": width, "height": 20, "objects": objects}}))
    return read_scene_graphs(path)["07"]


def test_empty_graphs_and_odd_boxes_are_kept(tmp_path):
    assert read(tmp_path, {}) == SceneGraph(10, 20, {})
    assert read(tmp_path, {"1": CAT}).objects == {"1": SceneObject("cat", -3, 2, 0, 900, ["grey"])}


@pytest.mark.parametrize("form", [list, lambda edges: dict(enumerate(edges))])
def test_relations_in_either_form_lose_only_edges_to_missing_objects(tmp_path, form):
    edges = [{"name": "on", "object": 2}, {"name": "by", "object": "404"}]
    graph = read(tmp_path, {"1": {**CAT, "relations": form(edges)}, "2": CAT})
    assert graph.objects["1"].relations == [Relation("on", "2")]


@pytest.mark.parametrize(
    ("objects", "width", "cause"),
    [
        (dict.fromkeys(range(MAX_OBJECTS + 1), CAT), 10, "<= 1000"),
        ({"1": {**CAT, "x": float("nan")}}, 10, "NaN"),
        ({"1": {**CAT, "x": "nan"}}, 10, "finite numbers"),
        ({"1": CAT}, 0, "0 x 20"),
        ({"1": {**CAT, "x": None}}, 10, "got `null`"),
        ({"1": {**CAT, "attributeScores": []}}, 10, "one score per attribute"),
    ],
)
def test_a_bad_graph_is_named(tmp_path, objects, width, cause):
    with pytest.raises(DataError, match=f"record '07'.*{cause}"):
        read(tmp_path, objects, width)


def test_a_true_graph_is_written_with_the_official_fields_only(tmp_path):
    write_scene_graphs(tmp_path / "out.json", [("07", read(tmp_path, {"1": CAT}))])
    written = json.loads((tmp_path / "out.json").read_bytes())
    assert written == {"07": {"width": 10, "height": 20, "objects": {"1": CAT}}}


@st.composite
def graphs(draw):
    word, score = st.text(max_size=4), st.floats(0, 1)
    words, pixels = st.lists(word, max_size=2), st.integers(-9, 999) | st.floats(-9, 999)
    ids = draw(st.lists(word, max_size=3, unique=True))
    objects = {}
    for object_id in ids:
        edge = st.builds(Relation, word, st.sampled_from(ids), st.none() | score)
        attributes = draw(words)
        objects[object_id] = SceneObject(
            draw(word),
            *(draw(pixels) for _ in range(4)),
            attributes,
            draw(st.lists(edge, max_size=2)),
            draw(st.none() | score),
            draw(st.none() | st.just([0.5] * len(attributes))),
            draw(words),
            draw(words),
        )
    return SceneGraph(draw(st.integers(1, 999)), 5, objects, draw(st.none() | word), draw(word))


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.dictionaries(st.text(max_size=4), graphs(), max_size=3))
def test_graphs_survive_a_round_trip(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "graphs.json"
    write_scene_graphs(path, content.items())
    assert read_scene_graphs(path) == content


@pytest.mark.real_data
def test_real_graphs_are_written_back_as_they_were(shared_data, tmp_path):
    source = shared_data / "gqa-en/sceneGraphs/train_sceneGraphs.json"
    write_scene_graphs(tmp_path / "out.json", read_scene_graphs(source).items())
    assert json.loads((tmp_path / "out.json").read_bytes()) == json.loads(source.read_bytes())
