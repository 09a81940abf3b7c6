"""Every answer, checked by running its program over the scene graph that was written.

The executor shares no code or table with the package. It finds objects by their words, never
by the ids in a program, and insists that "the cup" fits exactly one.
"""

import re
from collections import Counter, defaultdict

import pytest

KINDS_OF = {
    "animal": {"bird", "cat", "dog", "fish", "horse"},
    "fruit": {"apple", "banana", "pear"},
    "furniture": {"chair", "table"},
    "person": {"man", "woman"},
    "vehicle": {"bicycle", "boat", "car", "truck"},
}
SINGULARS = {"men": "man", "women": "woman", "people": "person"}
MATERIALS = {"brick", "steel", "wicker", "wood"}


def is_a(thing, word):
    name = thing["name"]
    singular = name.removesuffix("s")
    return word in ("_", "object", name, singular) or singular in KINDS_OF.get(word, ())


def has(thing, attribute):
    return attribute in thing["attributes"] or (attribute == "blue" and has(thing, "navy"))


def value(graph, thing, aspect):
    if aspect == "name":
        return thing["name"]
    if aspect == "hposition":
        return "left" if 2 * thing["x"] + thing["w"] < graph["width"] else "right"
    [found] = [a for a in thing["attributes"] if (a in MATERIALS) == (aspect == "material")]
    return found


def related(graph, start, name, predicate, role):
    objects = graph["objects"]
    edges = [
        (subject, objects[relation["object"]])
        for subject in objects.values()
        for relation in subject["relations"]
        if relation["name"] == predicate
    ]
    if role == "s":
        edges = [(target, subject) for subject, target in edges]
    return [end for source, end in edges if source is start and is_a(end, name)]


def run_step(graph, operation, argument, inputs):
    match operation.split(), inputs:
        case ["select"], []:
            if argument == "scene":
                return graph
            return [thing for thing in graph["objects"].values() if is_a(thing, argument)]
        case ["filter", _], [things]:
            return [thing for thing in things if has(thing, argument)]
        case ["exist"], [things]:
            return bool(things)
        case ["query"], [{"weather": weather}] if argument == "weather":
            return weather
        case ["query"], [[thing]]:
            return value(graph, thing, argument)
        case ["relate"], [[thing]]:
            return related(graph, thing, *argument.split(","))
        case ["verify", "rel"], [[thing]]:
            return bool(related(graph, thing, *argument.split(",")))
        case ["choose", "rel"], [[thing]]:
            name, options, role = argument.split(",")
            [true] = [p for p in options.split("|") if related(graph, thing, name, p, role)]
            return true.split()[2]
        case ["verify", _], [[thing]]:
            return has(thing, argument)
        case ["choose", _], [[thing]]:
            [true] = [o for o in argument.split("|") if has(thing, o) or is_a(thing, o)]
            return true
        case ["same" | "different" as word, aspect], [[a], [b]]:
            return (value(graph, a, aspect) == value(graph, b, aspect)) == (word == "same")
        case ["common"], [[a], [b]]:
            [shared] = set(a["attributes"]) & set(b["attributes"])
            return "material" if shared in MATERIALS else "color"
        case ["and"], [bool(a), bool(b)]:
            return a and b
        case ["or"], [bool(a), bool(b)]:
            return a or b
    raise AssertionError(f"{operation}: {argument} cannot run on {inputs}")


def execute(graph, program):
    results = []
    for step in program:
        argument = step["argument"].split(" (")[0]
        inputs = [results[index] for index in step["dependencies"]]
        results.append(run_step(graph, step["operation"], argument, inputs))
    last = results[-1]
    return last if isinstance(last, str) else {True: "yes", False: "no"}[last]


@pytest.fixture(scope="module")
def distinct(drawn_questions):
    """One wording of each question."""
    return [q for key, q in drawn_questions.items() if key == min(q["equivalent"])]


def test_programs_give_the_written_answers(drawn_questions, drawn_graphs):
    assert len(drawn_questions) > 30_000
    for question in drawn_questions.values():
        graph = drawn_graphs[question["imageId"]]
        assert execute(graph, question["semantic"]) == question["answer"], question


def test_the_wording_holds_every_word_that_its_program_turns_on(drawn_questions):
    unspoken = {"_", "s", "o", "?", "", "scene", "object", "name", "hposition", "color", "material"}
    irregular = {"man": "men", "woman": "women", "person": "people"}
    for question in drawn_questions.values():
        for step in question["semantic"]:
            for part in set(re.split("[,|]", step["argument"].split(" (")[0])) - unspoken:
                word = part.split()[2] if part.startswith("to the") else part
                assert word in question["question"] or irregular[word] in question["question"]


def test_program_text_spells_out_the_steps(distinct):
    for question in distinct:
        steps = [
            f"{s['operation']}: {s['argument']}" + (f" {d}" if (d := s["dependencies"]) else "")
            for s in question["semantic"]
        ]
        assert question["semanticStr"] == "->".join(steps)


def test_annotations_and_programs_point_at_objects_that_fit(distinct, drawn_graphs):
    checked = Counter()
    for question in distinct:
        objects = drawn_graphs[question["imageId"]]["objects"]
        for field, positions in question["annotations"].items():
            words = re.sub("[?.,]", "", question[field]).split()
            for position, object_id in positions.items():
                start, _, stop = position.partition(":")
                *adjectives, noun = words[int(start) : int(stop or int(start) + 1)]
                assert is_a(objects[object_id], SINGULARS.get(noun, noun)) or is_a(
                    objects[object_id], noun[:-1]
                ), question
                assert all(has(objects[object_id], word) for word in adjectives), question
                checked[field] += 1
        for noun, object_id in re.findall(r": (\w+)[\w ,|]* \((\d+)\)", question["semanticStr"]):
            assert is_a(objects[object_id], noun), question
            checked["semantic"] += 1
    assert min(checked[field] for field in ("question", "answer", "fullAnswer", "semantic")) > 500


def test_equivalent_questions_share_a_program_and_include_their_own_id(drawn_questions):
    for key, question in drawn_questions.items():
        assert key in question["equivalent"]
        for other in map(drawn_questions.get, question["equivalent"]):
            assert other["imageId"] == question["imageId"]
            assert other["semantic"] == question["semantic"]


def test_an_answer_decides_the_questions_that_it_entails(drawn_questions):
    """The same premise never goes with two answers to the same consequence, in any image."""
    outcomes = defaultdict(set)
    for key, premise in drawn_questions.items():
        assert key not in premise["entailed"]
        for other in map(drawn_questions.get, premise["entailed"]):
            assert other["imageId"] == premise["imageId"]
            outcomes[premise["question"], premise["answer"], other["question"]].add(other["answer"])
    assert any(set(q["entailed"]) - set(q["equivalent"]) for q in drawn_questions.values())
    assert [case for case, answers in outcomes.items() if len(answers) > 1] == []


def test_every_official_type_is_asked(drawn_questions):
    types = [q["types"] for q in drawn_questions.values() if q["isBalanced"]]
    assert {t["structural"] for t in types} == {"verify", "query", "choose", "logical", "compare"}
    assert {t["semantic"] for t in types} == {"obj", "attr", "cat", "rel", "global"}


def test_the_commonest_answer_of_each_template_scores_little(drawn_questions):
    answers = defaultdict(Counter)
    for question in drawn_questions.values():
        if question["isBalanced"]:
            answers[question["types"]["detailed"]][question["answer"]] += 1
    total = sum(answers.values(), Counter())
    assert sum(max(counts.values()) for counts in answers.values()) / total.total() < 0.3
    assert total["yes"] / (total["yes"] + total["no"]) == pytest.approx(0.5, abs=0.06)


def test_frequent_words_tell_what_is_in_the_image(drawn_questions, drawn_graphs):
    names = {thing["name"] for g in drawn_graphs.values() for thing in g["objects"].values()}
    words = defaultdict(Counter)
    for question in drawn_questions.values():
        words[question["imageId"]].update(re.findall(r"\w+", question["question"]))
    right = guessed = present = 0
    for image_id, graph in drawn_graphs.items():
        frequent = {name for name in names - KINDS_OF.keys() if words[image_id][name] > 10}
        true = {thing["name"] for thing in graph["objects"].values()}
        right += len(frequent & true)
        guessed += len(frequent)
        present += len(true)
    assert right / guessed > 0.85
    assert right / present > 0.85
