"""Programs on annotated graphs. The answers are read from the graph in `conftest.py` by eye."""

import pytest
from gqa_data import SceneGraph, SceneObject, read_questions, read_scene_graphs
from gqa_programs import Executor, parse_program, program_of
from gqa_vocab import Ontology

CASES = {
    "select: dog->query: color [0]": "brown",
    "select: apple->query: size [0]": "small",
    "select: furniture->query: name [0]": "table",
    "select: table->query: 27 [0]": "framed",
    "select: he->query: pose [0]": "standing",
    "select: girl->query: gender [0]": "female",
    "select: man->query: hposition [0]": "left",
    "select: cat->query: vposition [0]": "top",
    "select: animal->filter color: not(black) [0]->query: name [1]": "dog",
    "select: person->filter hposition: right [0]->query: name [1]": "girl",
    "select: animal->filter vposition: bottom [0]->query: color [1]": "brown",
    "select: man->relate: _,holding,o [0]->query: name [1]": "apples",
    "select: dress->relate: person,wearing,s [0]->query: name [1]": "girl",
    "select: bench->relate: person,on,s [0]->relate: _,wearing,o [1]->query: color [2]": "red",
    "select: bench->relate: _,in front of,s [0]->query: name [1]": "table",
    "select: bench->relate: furniture,same material,_ [0]->query: name [1]": "table",
    "select: apples->relate: clothing,same color,_ [0]->query: name [1]": "dress",
    "select: dog->relate: animal,different color,_ [0]->query: name [1]": "cat",
    "select: fruit->exist: ? [0]": "yes",
    "select: vehicle->exist: ? [0]": "no",
    "select: woman->exist: ? [0]": "no",
    "select: dog->filter color: black [0]->exist: ? [1]": "no",
    "select: dog->filter color: black [0]->relate: man,near,s [1]->exist: ? [2]": "no",
    "select: dog->relate: man,next to,s [0]->exist: ? [1]": "yes",
    "select: shirt->verify color: blue [0]": "yes",
    "select: shirt->verify color: not(blue) [0]": "no",
    "select: shirt->verify color: light blue [0]": "no",
    "select: table->verify: framed [0]": "yes",
    "select: girl->verify age: young [0]": "yes",
    "select: girl->verify hposition: left [0]": "no",
    "select: bus->verify color: red [0]": "no",
    "select: girl->verify rel: bench,sitting on,o [0]": "yes",
    "select: girl->verify rel: bench,standing on,o [0]": "no",
    "select: girl->verify rel: bench,sitting on,s [0]": "no",
    "select: bench->verify rel: dog,to the right of,o [0]": "yes",
    "select: bench->verify rel: dog,to the left of,o [0]": "no",
    "select: table->verify color: white [0]->verify shape: round [0]->and:  [1, 2]": "yes",
    "select: table->verify color: white [0]->verify shape: square [0]->and:  [1, 2]": "no",
    "select: bus->exist: ? [0]->select: cat->exist: ? [2]->or:  [1, 3]": "yes",
    "select: bus->exist: ? [0]->select: car->exist: ? [2]->or:  [1, 3]": "no",
    "select: dress->choose length: short|long [0]": "long",
    "select: this->choose name: bed|table [0]": "table",
    "select: animal->filter color: black [0]->choose name: dog|cat [1]": "cat",
    "select: bench->choose hposition: left|right [0]": "right",
    "select: bench->choose rel: dog,to the right of|to the left of,s [0]": "left",
    "select: bench->choose rel: table,behind|in front of,s [0]": "front",
    "select: dog->select: bench->same color:  [0, 1]": "yes",
    "select: dog->select: cat->same color:  [0, 1]": "no",
    "select: bench->select: table->different material:  [0, 1]": "no",
    "select: animal->same: type [0]": "no",
    "select: fruit->same: type [0]": "yes",
    "select: person->different: gender [0]": "yes",
    "select: bench->select: table->common:  [0, 1]": "material",
    "select: apples->select: table->common:  [0, 1]": "shape",
    "select: scene->query: place [0]": "park",
    "select: scene->verify place: beach [0]": "no",
    "select: scene->choose weather: cloudy|sunny [0]": "sunny",
    "select: scene->verify location: indoors [0]": "no",
}


@pytest.mark.parametrize(("text", "answer"), CASES.items())
def test_an_operation(executor, park, text, answer):
    execution = executor.prepare(park).run(parse_program(text))
    assert (execution.answer, execution.exact) == (answer, True)


@pytest.mark.parametrize(
    ("first", "second", "comparative", "answer"),
    [
        ("man", "girl", "younger", "girl"),
        ("man", "girl", "older", "man"),
        ("donut", "apples", "healthier", "apples"),
        ("donut", "apples", "less healthy", "donut"),
        ("cat", "dog", "bigger", "dog"),
        ("cat", "dog", "smaller", "cat"),
        ("man", "girl", "taller", "man"),
        ("cat", "dog", "higher", "cat"),
        ("cat", "dog", "lower", "dog"),
        ("man", "bench", "wider", "bench"),
    ],
)
def test_a_comparison(executor, park, first, second, comparative, answer):
    for a, b in ((first, second), (second, first)):
        program = parse_program(f"select: {a}->select: {b}->choose {comparative}:  [0, 1]")
        assert executor.prepare(park).run(program).answer == answer


def test_each_step_has_its_objects(executor, park):
    program = parse_program("select: animal->filter color: black [0]->query: name [1]")
    first, second, last = executor.prepare(park).run(program).steps
    assert first.objects == {"7": 0.5, "9": 0.5}
    assert second.objects == last.objects == {"9": 1.0}
    assert (second.answers, last.answers) == ({}, {"cat": 1.0})


@pytest.mark.parametrize("ids", ["9", "7", "-"])
def test_the_ids_in_a_program_change_nothing(executor, park, ids):
    prepared = executor.prepare(park)
    assert prepared.run(parse_program(f"select: dog ({ids})->query: color [0]")).answer == "brown"
    assert prepared.run(parse_program(f"select: bus ({ids})->exist: ? [0]")).answer == "no"


def test_the_boxes_stand_in_for_a_missing_edge(executor, park):
    program = parse_program("select: girl->choose rel: man,to the right of|to the left of,s [0]")
    execution = executor.prepare(park).run(program)
    assert (execution.answer, execution.exact) == ("left", False)


def test_an_ontology_file_adds_types_and_categories(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('version = 1\n[attributes]\nmood = ["calmo"]\n[categories]\npet = ["cane"]\n')
    graph = SceneGraph(10, 10, {"1": SceneObject("cane", 0, 0, 5, 5, ["framed", "calmo"])})
    program = parse_program("select: pet->query: mood [0]")
    assert Executor(ontology=Ontology.load(path)).prepare(graph).run(program).answer == "calmo"


@pytest.mark.real_data
def test_real_programs_on_true_graphs(executor, shared_data):
    graphs = read_scene_graphs(shared_data / "gqa-it/sceneGraphs/val_sceneGraphs.json")
    questions = read_questions(shared_data / "english/questions/val_balanced_questions.json")
    right = [
        executor.prepare(graphs[q.image_id]).run(program_of(q)).answer == q.answer
        for q in questions
        if q.semantic
    ]
    assert len(right) == 589
    assert sum(right) >= 0.94 * len(right)
