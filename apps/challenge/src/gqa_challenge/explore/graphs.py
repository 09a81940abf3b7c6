"""Scene graphs as the page draws them."""

from dataclasses import dataclass

from gqa_data import SceneGraph, SceneObject
from gqa_knowledge import object_order

_NAMES_SHOWN = 3

Probabilities = list[tuple[str, float | None]]  # None where the graph states it as a fact


@dataclass(frozen=True)
class ObjectView:
    id: str
    name: str
    box: list[float]  # x1, y1, x2, y2 within [0, 1]
    score: float | None
    names: Probabilities  # the best few
    attributes: Probabilities  # the best of each type


@dataclass(frozen=True)
class Graph:
    title: str
    graph: SceneGraph

    def box(self, object_id: str) -> list[float]:
        extent = (self.graph.width, self.graph.height) * 2
        corners = self.graph.objects[object_id].xyxy
        return [min(max(edge / side, 0), 1) for edge, side in zip(corners, extent, strict=True)]

    def objects(self) -> list[ObjectView]:
        """Best score first, then largest first."""
        items = {key: self.graph.objects[key] for key in object_order(self.graph)}
        return [
            ObjectView(key, item.name, self.box(key), item.score, _names(item), _attributes(item))
            for key, item in items.items()
        ]


def _names(item: SceneObject) -> Probabilities:
    best = sorted((item.name_probs or {}).items(), key=lambda pair: -pair[1])
    return [*best[:_NAMES_SHOWN]] or [(item.name, None)]


def _attributes(item: SceneObject) -> Probabilities:
    found: dict[str, float | None] = dict.fromkeys(item.attributes)
    found.update(zip(item.attributes, item.attribute_scores or (), strict=False))
    for probabilities in filter(None, (item.attribute_probs or {}).values()):
        best = max(probabilities, key=probabilities.__getitem__)
        found[best] = probabilities[best]
    return list(found.items())
