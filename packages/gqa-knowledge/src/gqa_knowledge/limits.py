"""The settings that decide which rows a scene graph gives."""

from dataclasses import dataclass

from gqa_knowledge.errors import KnowledgeError


@dataclass(frozen=True)
class RowLimits:
    """The most rows that an image keeps in each stream, and which rows are candidates.

    Attributes:
        distinct: Of rows with equal labels, keep only the first.
        hypernyms: Add rows for the hypernyms of names and attributes.
        merge_plurals: Replace each object name by its singular.
        categories: Count the ontology's categories, such as "clothing", among the hypernyms.
        scene: Add an object named "scene" that has the image's location, weather and the like.
        probabilities: Keep scores and probabilities, and add rows for the less likely labels.
        min_probability: With `probabilities`, drop the rows that are less likely than this.
        attribute_types: With `probabilities`, read this many of each object's distributions.
        detections: Of the objects that have a score, read only this many of the best.
        by_score: Sort attributes and relations by their probability times their objects' scores,
            so that the rows of unlikely objects are cut first.
    """

    objects: int = 64
    attributes: int = 64
    relations: int = 128
    distinct: bool = True
    hypernyms: bool = True
    merge_plurals: bool = False
    categories: bool = False
    scene: bool = False
    probabilities: bool = False
    min_probability: float = 0.05
    attribute_types: int = 4
    detections: int = 1000
    by_score: bool = False

    def __post_init__(self) -> None:
        for name in ("objects", "attributes", "relations", "attribute_types", "detections"):
            limit = getattr(self, name)
            least = 1 if name in ("objects", "detections") else 0
            if not isinstance(limit, int) or limit < least:
                raise KnowledgeError(
                    f"the limit on {name} must be a whole number of at least {least}, not {limit!r}"
                )
        if not 0 <= self.min_probability <= 1:
            raise KnowledgeError(f"min_probability must lie in [0, 1], not {self.min_probability}")
        if self.probabilities and self.distinct:
            raise KnowledgeError("probabilities belong to single objects, so turn distinct off")
