"""How well two boxes fit a relation. Entry [a, b] is about the subject a and the object b."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_TRANSPOSED = {
    "right": "left",
    "below": "above",
    "behind": "front",
    "contains": "in",
    "wearing": "worn",
    "smaller": "larger",
}


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


class Geometry:
    """Boxes are (objects, 4): x1, y1, x2, y2 as shares of the image."""

    def __init__(self, boxes: Array) -> None:
        self.low, self.high = boxes[:, :2].T, boxes[:, 2:].T
        self.size = np.maximum(self.high - self.low, 1e-3)
        self.center = (self.low + self.high) / 2
        self.area = self.size[0] * self.size[1]
        self._layouts: dict[str, Array] = {}

    def layout(self, name: str) -> Array:
        """Values from 0 to 1. Two boxes of one object get 0 or close to it."""
        if name not in self._layouts:
            self._layouts[name] = (
                self.layout(_TRANSPOSED[name]).T
                if name in _TRANSPOSED
                else self._fit(name) * self.distinct
            )
        return self._layouts[name]

    def measure(self, adjective: str) -> Array:
        """(objects,): how far each box fits an adjective. It is 1 if boxes do not show that."""
        match adjective:
            case "large":
                return np.asarray(self.area)
            case "tall" | "wide":
                return np.asarray(self.size[int(adjective == "tall")])
            case "long":
                return np.asarray(self.size.max(0))
            case "high":
                return np.asarray(1 - self.center[1])
            case "standing":
                return np.asarray(self.size[1] / self.size[0])
        return np.ones(len(self.area))

    @cached_property
    def distinct(self) -> Array:
        """Whether two boxes are different objects."""
        inside = self._inside
        return np.asarray(1 - (inside * inside.T) ** 2)

    @cached_property
    def _overlap(self) -> Array:
        """(2, a, b): the shared width and height. A negative value is a gap."""
        high = np.minimum(self.high[:, :, None], self.high[:, None, :])
        return np.asarray(high - np.maximum(self.low[:, :, None], self.low[:, None, :]))

    @cached_property
    def _shared(self) -> Array:
        """(2, a, b): the share of a's width and of its height that b overlaps."""
        return np.asarray(np.maximum(self._overlap, 0) / self.size[:, :, None])

    @cached_property
    def _inside(self) -> Array:
        return np.asarray(self._shared[0] * self._shared[1])

    @cached_property
    def _gap(self) -> Array:
        gaps = np.minimum(self._overlap, 0)
        return np.asarray(np.hypot(gaps[0], gaps[1]))

    def _aligned(self, axis: int) -> Array:
        """The overlap along one axis, as a share of the smaller box."""
        return np.asarray(np.maximum(self._shared[axis], self._shared[axis].T))

    def _before(self, values: Array, softness: float) -> Array:
        """Whether a's value is below b's."""
        return sigmoid((values[None, :] - values[:, None]) / softness)

    def _fit(self, name: str) -> Array:
        """Each is a product of soft conditions. Lengths are shares of the image."""
        gap, inside = self._gap, self._inside
        smaller = self.area[None, :] / (self.area[:, None] + self.area[None, :])
        nested = np.maximum(inside, inside.T)
        match name:
            case "left":
                level = 0.2 + 0.8 * self._aligned(1)
                fit = self._before(self.center[0], 0.04) * level * np.exp(-gap / 0.4)
                fit *= 1 - 0.8 * nested
            case "above":
                over = 0.1 + 0.9 * self._aligned(0)
                fit = self._before(self.center[1], 0.05) * over * np.exp(-gap / 0.25)
                fit *= 1 - 0.7 * inside.T
            case "on":
                fit = self._shared[0] * np.exp(-gap / 0.04) * smaller
                fit *= self._before(self.center[1], 0.2) * self._before(self.high[1], 0.1)
            case "front":
                # The nearer object stands lower in the image.
                over = 0.25 + 0.75 * self._aligned(0)
                fit = self._before(-self.high[1], 0.1) * over * np.exp(-gap / 0.15)
                fit *= (1 - 0.7 * inside.T) * smaller**0.1
            case "in" | "part":
                fit = inside**2 * smaller**2
            case "worn":
                fit = inside**2 * np.minimum(2 * smaller, 1) * (1 - smaller) ** 0.2
            case "holding":
                fit = np.exp(-gap / 0.03) * smaller.T
            case "looking":
                fit = np.exp(-gap / 0.3) * (1 - 0.8 * nested)
            case "larger":
                fit = smaller.T
            case _:
                fit = np.exp(-gap / 0.08) * (1 - 0.7 * nested)
        return np.asarray(fit)
