"""One fold's heads and priors, held together."""

from torch import Tensor, nn

from gqa_detect.frequencies import Frequencies
from gqa_detect.labels import Labels
from gqa_detect.object_heads import AttributeHeads, RegionClassifier
from gqa_detect.reldn import RelDN, VisualModule
from gqa_detect.settings import DetectorSettings, Source


def normalise(features: Tensor) -> Tensor:
    """Region features as every head reads them, whatever scale their detector gave them."""
    return nn.functional.layer_norm(features.float(), features.shape[-1:])


class Heads(nn.Module):
    """A head is None where it has nothing to learn.

    Only provided regions need naming, since Detectron2 names its own; the last class of `names`
    is the background. `dim`, the width of a region's features, is 0 for boxes alone.
    """

    def __init__(
        self,
        source: Source,
        dim: int,
        labels: Labels,
        settings: DetectorSettings,
        attribute_prior: Frequencies,
        predicate_prior: Frequencies,
    ) -> None:
        super().__init__()
        names, width, dropout = len(labels.names), settings.width, settings.dropout
        self.attribute_prior, self.predicate_prior = attribute_prior, predicate_prior
        self.names: RegionClassifier | None = None
        self.attributes: AttributeHeads | None = None
        self.relations: RelDN | None = None
        if source == "regions":
            self.names = RegionClassifier(dim, 2 * width, names + 1, dropout)
        if dim and labels.attributes:
            self.attributes = AttributeHeads(
                dim, width, labels.attribute_groups, attribute_prior.rates, dropout
            )
        if labels.predicates:
            visual = VisualModule(dim, width, source == "detectron2", dropout) if dim else None
            self.relations = RelDN(names, labels.predicate_groups, predicate_prior.rates, visual)
