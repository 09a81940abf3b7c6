"""The program panel tells a fault of the graph from a fault of the reasoner."""

import pytest
from gqa_challenge.explore.graphs import Graph
from gqa_challenge.explore.programs import TitledProgram, view_program
from gqa_data import Relation, SceneGraph, SceneObject
from gqa_programs import Executor, parse_program

CUP_ON_TABLE = "select: table (7)->relate: cup,on,s (8) [0]->query: color [1]"


def graph(color="red", x=10, cup=True):
    objects = {"7": SceneObject("table", 0, 50, 100, 50)}
    if cup:
        objects["8"] = SceneObject("cup", x, 30, 20, 20, [color], [Relation("on", "7")])
    return Graph("", SceneGraph(100, 100, objects))


def view(source, seen, true, missed=None):
    titled = TitledProgram("", "", parse_program(source))
    return view_program(titled, Executor(), seen, true, missed)


@pytest.mark.parametrize(
    ("seen", "true", "missed", "cause", "differs_at"),
    [
        (graph(), graph(), None, None, None),
        (graph(x=12), graph(), "red", "reasoner", None),
        (graph("blue"), graph(), "red", "graph", 2),
        (graph("blue", x=70), graph(), "red", "graph", 1),
        (graph(cup=False), graph("pink"), "pink", "graph", 1),
        (graph(), graph(), "green", "program", None),
        (graph("blue"), None, "red", "unknown", None),
        (None, graph(), "red", None, None),
    ],
)
def test_the_cause_and_the_first_step_that_differs(seen, true, missed, cause, differs_at):
    found = view(CUP_ON_TABLE, seen, true, missed)
    assert (found.cause, found.differs_at) == (cause, differs_at)


def test_a_step_has_its_objects_and_its_answers():
    table, cup, color = view(CUP_ON_TABLE, graph(), None).seen.steps
    assert [(found.name, found.box) for found in table.objects] == [("table", [0, 0.5, 1, 1])]
    assert [(found.name, found.box) for found in cup.objects] == [("cup", [0.1, 0.3, 0.3, 0.5])]
    assert (cup.answers, color.answers) == ([], [("red", 1)])


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        (CUP_ON_TABLE, ["select table", "relate cup on #1", "query color"]),
        (
            "select: cup (8)->choose rel: _,under|on,o (7) [0]",
            ["select cup", "choose rel #1 on | under anything"],
        ),
        (
            "select: cup->verify color: red [0]->exist: ? [0]->and:  [1, 2]",
            ["select cup", "verify color red", "exist #1", "and #2, #3"],
        ),
    ],
)
def test_steps_read_in_order_and_give_no_answer_away(source, lines):
    assert [" ".join(step) for step in view(source, None, None).steps] == lines


def test_an_object_shows_its_best_names_and_the_best_attribute_of_each_type():
    item = SceneObject("cup", -5, 0, 10, 10, ["red"], score=0.9)
    item.name_probs = {"bowl": 0.1, "cup": 0.6, "vase": 0.05, "mug": 0.2}
    item.attribute_probs = {"color": {"pink": 0.2, "red": 0.7}, "size": {"small": 0.6}, "pose": {}}

    [shown] = Graph("", SceneGraph(10, 20, {"1": item})).objects()

    assert shown.names == [("cup", 0.6), ("mug", 0.2), ("bowl", 0.1)]
    assert shown.attributes == [("red", 0.7), ("small", 0.6)]
    assert shown.box == [0, 0, 0.5, 0.5]
