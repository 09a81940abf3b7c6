"""A scene graph indexed for exact reasoning. Objects are numbered in the graph's order."""

from functools import cached_property

from gqa_data import SceneGraph

from gqa_programs.lexicon import Lexicon
from gqa_programs.steps import Role

Edges = dict[tuple[str, int], list[tuple[int, str]]]  # to each object and its edge's predicate


class GraphIndex:
    """Each part is built when it is first needed."""

    def __init__(self, graph: SceneGraph, lexicon: Lexicon) -> None:
        self.graph = graph
        self.lexicon = lexicon
        self.ids = list(graph.objects)
        self.objects = list(graph.objects.values())
        self.names = [lexicon.name(item.name) for item in self.objects]

    @cached_property
    def by_kind(self) -> dict[str, list[int]]:
        """Singular name or category -> its objects."""
        found: dict[str, list[int]] = {}
        for number, (name, item) in enumerate(zip(self.names, self.objects, strict=True)):
            kinds = dict.fromkeys([*name.kinds, *item.hypernyms]) if item.hypernyms else name.kinds
            for kind in kinds:
                found.setdefault(kind, []).append(number)
        return found

    @cached_property
    def stated(self) -> list[list[str]]:
        """Each object's own attributes."""
        attribute = self.lexicon.attribute
        return [[attribute(label)[0] for label in item.attributes] for item in self.objects]

    @cached_property
    def attributes(self) -> list[set[str]]:
        """Each object's attributes, with all that they and its name imply."""
        attribute = self.lexicon.attribute
        return [
            {a for label in item.attributes for a in attribute(label)}.union(
                name.implied, item.attribute_hypernyms
            )
            for item, name in zip(self.objects, self.names, strict=True)
        ]

    @cached_property
    def edges(self) -> list[tuple[int, str, int]]:
        """Subject, predicate and object of every edge that joins two objects."""
        numbers = {object_id: number for number, object_id in enumerate(self.ids)}
        return [
            (subject, edge.name, target)
            for subject, item in enumerate(self.objects)
            for edge in item.relations
            if (target := numbers.get(edge.object, subject)) != subject
        ]

    @cached_property
    def _links(self) -> tuple[Edges, Edges]:
        """(meaning, object) -> subjects, and (meaning, subject) -> objects."""
        subjects: Edges = {}
        objects: Edges = {}
        for subject, label, target in self.edges:
            predicate = self.lexicon.predicate(label)
            for meaning in predicate.implies:
                subjects.setdefault((meaning, target), []).append((subject, predicate.text))
                objects.setdefault((meaning, subject), []).append((target, predicate.text))
            if predicate.converse:
                subjects.setdefault((predicate.converse, subject), []).append((target, ""))
                objects.setdefault((predicate.converse, target), []).append((subject, ""))
        return subjects, objects

    def linked(self, anchor: int, predicate: str, role: Role) -> list[tuple[int, str]]:
        """The objects that have `role` in that relation with `anchor`.

        Each comes with the predicate that its edge states, or '' if the edge is the converse.
        """
        subjects, objects = self._links
        key = self.lexicon.predicate(predicate).meaning, anchor
        if role == "_":
            return subjects.get(key, []) + objects.get(key, [])
        return (subjects if role == "s" else objects).get(key, [])

    def values(self, number: int, type_name: str) -> list[str]:
        """An object's attributes of one type. The types `name` and `type` give its singular."""
        if type_name in ("name", "type"):
            return [self.names[number].singular]
        known = self.lexicon.typed.get(type_name)
        if known is None:  # GQA numbers some types. Any attribute without a named type may fit.
            return [a for a in self.stated[number] if type_name and not self.lexicon.is_named(a)]
        stated = [a for a in self.stated[number] if a in known]
        return stated or sorted(known & self.attributes[number])

    @cached_property
    def centers(self) -> list[tuple[float, float]]:
        """As shares of the image's width and height."""
        width, height = max(self.graph.width, 1), max(self.graph.height, 1)
        return [((o.x + o.w / 2) / width, (o.y + o.h / 2) / height) for o in self.objects]

    def area(self, number: int) -> float:
        """As a share of the image."""
        item = self.objects[number]
        return max(item.w, 0) * max(item.h, 0) / max(self.graph.width * self.graph.height, 1)

    def scene_values(self, type_name: str) -> list[str]:
        """What the graph says about the whole image: its weather, location, place or room."""
        known = self.lexicon.ontology.attribute_types.get(type_name, ())
        stated = {"weather": self.graph.weather, "location": self.graph.location}.get(type_name)
        if stated:
            return [stated]
        if type_name in ("place", "room"):
            largest = sorted(self.by_kind.get("place", ()), key=self.area, reverse=True)
            found = [self.names[number].singular for number in largest]
        else:
            bearers = (
                self.by_kind.get("sky", ()) if type_name == "weather" else range(len(self.ids))
            )
            # A sky that is "cloudy" and "foggy" counts as foggy, the rarer of the two.
            rates = dict(self.lexicon.common_sense.base_rates.get(type_name, ()))
            found = [a for number in bearers for a in self.stated[number]]
            found.sort(key=lambda value: rates.get(value, 1))
        return [value for value in dict.fromkeys(found) if value in known]
