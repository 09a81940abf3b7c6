"""Programs on graphs with scores."""

import math

import pytest
from gqa_data import (
    Relation,
    SceneGraph,
    SceneObject,
    read_questions,
    read_scene_graphs,
    save_artifact,
)
from gqa_programs import Executor, Generator, ProgramError, Statistics, parse_program, program_of
from msgspec.structs import replace


def seen(name, x=40, y=40, w=20, h=20, score=0.9, **more):
    return SceneObject(name, x, y, w, h, score=score, **more)


def graph(*objects, **more):
    return SceneGraph(100, 100, {str(i): item for i, item in enumerate(objects)}, **more)


@pytest.fixture(scope="module")
def run(executor):
    return lambda text, *objects, **more: executor.prepare(graph(*objects, **more)).run(
        parse_program(text)
    )


def test_a_name_that_is_not_the_best_guess_still_counts(run):
    unsure = seen("cat", name_probs={"cat": 0.55, "sofa": 0.4})
    assert run("select: furniture->query: name [0]", unsure).answer == "sofa"
    assert run("select: sofa->exist: ? [0]", unsure).answer == "yes"
    assert run("select: bus->exist: ? [0]", unsure).answer == "no"


def test_yes_grows_with_the_score(run):
    chances = [
        run("select: dogs->exist: ? [0]", seen("dog", score=score)).probabilities["yes"]
        for score in (0.01, 0.2, 0.9)
    ]
    assert chances[0] < 0.5 < chances[1] < chances[2]


def test_the_likelier_of_two_objects_is_meant(run):
    faint, clear = seen("cup", x=5, score=0.2), seen("cup", x=75, score=0.9)
    execution = run("select: cup->query: hposition [0]", faint, clear)
    assert (execution.answer, execution.exact) == ("right", False)
    assert list(execution.steps[0].objects) == ["1", "0"]


def test_what_asks_for_a_thing_and_who_for_a_person(run):
    objects = seen("table"), seen("man", x=22), seen("lamp", x=58, score=0.5)
    assert run("select: table->relate: _,near,s [0]->query: name [1]", *objects).answer == "lamp"
    who = "select: table->relate: person,near,s [0]->query: name [1]"
    assert run(who, *objects).answer == "man"


def test_a_near_synonym_is_found(run):
    sofa = seen("sofa", attributes=["green"], attribute_scores=[0.6])
    assert run("select: couch->query: color [0]", seen("cup"), sofa).answer == "green"


def test_attribute_distributions_decide_choices_and_comparisons(run):
    def cup(name, x, **colors):
        return seen(name, x=x, attribute_probs={"color": colors})

    objects = cup("cup", 5, red=0.6, pink=0.3, green=0.02), cup("hat", 70, red=0.8, blue=0.1)
    assert run("select: cup->choose color: green|pink [0]", *objects).answer == "pink"
    assert run("select: cup->verify color: green [0]", *objects).answer == "no"
    assert run("select: cup->select: hat->same color:  [0, 1]", *objects).answer == "yes"
    other = cup("hat", 70, blue=0.9)
    assert run("select: cup->select: hat->same color:  [0, 1]", objects[0], other).answer == "no"


def test_clear_evidence_outweighs_what_is_typical(run):
    for evidence in (
        {"attribute_probs": {"color": {"green": 0.8, "yellow": 0.1}}},
        {"attributes": ["green"], "attribute_scores": [0.8]},
    ):
        assert run("select: banana->query: color [0]", seen("banana", **evidence)).answer == "green"
    assert run("select: banana->query: color [0]", seen("banana")).answer == "yellow"


def test_a_type_that_only_the_detector_knows(run):
    cat = seen("cat", attribute_probs={"mood": {"glum": 0.1, "jolly": 0.9}})
    assert run("select: cat->query: mood [0]", cat).answer == "jolly"
    assert run("select: cat->verify mood: jolly [0]", cat).answer == "yes"
    assert run("select: cat->verify mood: glum [0]", cat).answer == "no"


@pytest.mark.parametrize(
    ("relation", "answer"),
    [
        ("table->relate: _,on,s", "cup"),
        ("table->relate: _,above,s", "lamp"),
        ("table->relate: furniture,to the right of,s", "chair"),
        ("table->relate: furniture,to the right of,o", "bed"),
        ("man->relate: _,wearing,o", "shirt"),
        ("shirt->relate: person,wearing,s", "man"),
    ],
)
def test_boxes_give_the_relations(run, relation, answer):
    objects = [
        seen("table", 35, 60, 30, 25),
        seen("cup", 45, 55, 5, 7, score=0.6),
        seen("lamp", 42, 25, 16, 20),
        seen("chair", 68, 58, 12, 27),
        seen("bed", 5, 60, 27, 25),
        seen("man", 84, 10, 15, 60),
        seen("shirt", 85, 20, 13, 20),
        seen("woman", 0, 0, 15, 55),
    ]
    assert run(f"select: {relation} [0]->query: name [1]", *objects).answer == answer


@pytest.mark.parametrize(("target", "answer"), [("1", "cup"), ("2", "bottle")])
def test_a_scored_edge_decides_between_equal_boxes(run, target, answer):
    man = seen("man", relations=[Relation("holding", target, 0.8)])
    objects = man, seen("cup", 33, 45, 8, 8), seen("bottle", 59, 45, 8, 8)
    assert run("select: man->relate: _,holding,o [0]->query: name [1]", *objects).answer == answer


def test_the_scene_has_its_own_distributions_and_cues(run):
    probs = {"weather": {"foggy": 0.8, "sunny": 0.1}}
    assert run("select: scene->query: weather [0]", attribute_probs=probs).answer == "foggy"
    assert run("select: scene->query: location [0]", seen("toilet")).answer == "indoors"
    assert run("select: scene->query: location [0]", seen("tree")).answer == "outdoors"


def test_statistics_name_what_the_detector_missed(tmp_path):
    rider = SceneObject("man", 0, 0, 9, 9, relations=[Relation("riding", "1")])
    training = [(str(i), graph(rider, SceneObject("camel", 0, 5, 9, 9))) for i in range(20)]
    Statistics.count(training).save(tmp_path / "statistics")
    program = parse_program("select: man->relate: _,riding,o [0]->query: name [1]")
    informed = Executor(Statistics.load(tmp_path / "statistics"))
    assert informed.prepare(graph(seen("man"))).run(program).answer == "camel"
    assert Executor().prepare(graph(seen("man"))).run(program).answer != "camel"


def test_statistics_are_counted_as_by_hand(park):
    statistics = Statistics.count([("a", park), ("b", park)])
    assert (statistics.images, statistics.names["apple"], statistics.spellings["apples"]) == (
        2,
    ) * 3
    assert statistics.attributes["dog"] == {"brown": 2}
    assert statistics.relations["wearing"] == {"man": {"shirt": 2}, "girl": {"dress": 2}}
    assert statistics.companions["cat"]["dog"] == 2


@pytest.mark.parametrize("options", ["bus|train", "train|bus"])
def test_the_order_of_the_options_is_no_hint(run, options):
    assert run(f"select: this->choose name: {options} [0]", seen("cup")).answer == "bus"


ODD_PROGRAMS = [
    "select: scene->relate: cup,on,s [0]->query: mood [1]",
    "select: scene->select: cup->same mood:  [0, 1]",
    "select: scene->select: scene->common:  [0, 1]",
    "select: scene->filter hposition: middle [0]->verify name: cup [1]",
    "select: scene->choose rel: cup,under|over,_ [0]",
    "select: cup->select: cup->choose fluffier:  [0, 1]",
    "select: cup->select: dog->same hposition:  [0, 1]",
    "select: cup->select: dog->different name:  [0, 1]",
    "select: cup->same: color [0]",
    "select: cup->relate: _,same hposition,_ [0]->query: name [1]",
    "select: cup->relate: _,same name,_ [0]->choose name: zork|blip [1]",
    "select: zork->relate: blip,frobbing,_ [0]->filter mood: not(glum) [1]->query: name [2]",
    "select: zork->choose mood: glum|jolly [0]",
]


@pytest.mark.parametrize(
    "scene",
    [
        graph(),
        SceneGraph(0, 0),
        graph(seen("cup", w=0, h=0, score=0.0)),
        graph(seen("cup", -50, 500, name_probs={"cup": 0.0}, attribute_probs={"color": {}})),
        graph(seen("cup", score=7.0, relations=[Relation("on", "0", 3.0), Relation("on", "9")])),
        graph(SceneObject("cup", 50, 50, 0, 0), SceneObject("dog", 0, 0, -5, -5)),
    ],
)
def test_every_program_gets_a_distribution_on_a_degenerate_graph(executor, random_graphs, scene):
    some = list(random_graphs.items())[:30]
    generated = Generator(Statistics.count(some)).questions(some, 30)
    prepared = executor.prepare(scene)
    for program in [*map(program_of, generated), *map(parse_program, ODD_PROGRAMS)]:
        execution = prepared.run(program)
        assert execution.answer, program
        assert execution.probabilities[execution.answer] == max(execution.probabilities.values())
        assert math.fsum(execution.probabilities.values()) == pytest.approx(1), program
        assert all(0 <= p <= 1 for p in execution.probabilities.values()), program
        assert len(execution.steps) == len(program.steps)


def test_confident_detections_give_nearly_the_exact_answers(executor, random_graphs):
    some = list(random_graphs.items())[:100]
    right = []
    for question in Generator(Statistics.count(some)).questions(some, 10):
        true = random_graphs[question.image_id]
        scored = replace(true, objects={i: replace(o, score=0.95) for i, o in true.objects.items()})
        right.append(executor.prepare(scored).run(program_of(question)).answer == question.answer)
    assert sum(right) > 0.85 * len(right)


def test_statistics_without_counts_are_refused(tmp_path):
    save_artifact(tmp_path / "empty", "gqa-program-statistics", 1, {}, {})
    with pytest.raises(ProgramError, match="is damaged"):
        Statistics.load(tmp_path / "empty")


@pytest.mark.real_data
def test_testdev_on_detections(executor, shared_data):
    graphs = read_scene_graphs(shared_data / "english/detections/testdev.json")
    prepared = {image_id: executor.prepare(scene) for image_id, scene in graphs.items()}
    questions = read_questions(shared_data / "gqa-en/questions/testdev_balanced_questions.json")
    right = [prepared[q.image_id].run(program_of(q)).answer == q.answer for q in questions]
    assert sum(right) >= 0.46 * len(right)
