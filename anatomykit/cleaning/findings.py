"""What examining a scan finds out about its points, before anything is decided."""

import functools
from typing import NamedTuple

from anatomykit.compute.arrays import Array, namespace

#: The doubt of a point that nothing speaks for.
CERTAIN = 1e6
#: No strength removes a point of this doubt or less.
HARMLESS = 0.5


class Findings(NamedTuple):
    """A row for each point, or for points that share them. A doubt over 1 removes it at the default strength.

    `shape_reasons` say what the shape's doubt is about. `bodies` number the specimen that a point is or would be part
    of, and `pieces` the cluster, protrusion or coloured region that it shares its fate with.
    """

    shape_doubts: Array
    colour_doubts: Array
    shape_reasons: Array
    bodies: Array
    pieces: Array

    def at(self, rows: Array) -> "Findings":
        return Findings(*(values.take(rows) for values in self))

    def followed_by(self, others: "Findings") -> "Findings":
        return Findings(*(namespace(self.bodies).concatenate(pair) for pair in zip(self, others, strict=True)))

    def packed(self) -> "Findings":
        types = "float32", "float32", "int8", "int32", "int32"
        finite = self._replace(shape_doubts=self.shape_doubts.clip(0, CERTAIN))
        return Findings(*(values.astype(kind) for values, kind in zip(finite, types, strict=True)))


def all_of(*ratios: Array) -> Array:
    """Tests are ratios that pass above 1, so that a result keeps its margin. This passes if they all do."""
    return functools.reduce(namespace(ratios[0]).minimum, ratios)


def any_of(*ratios: Array) -> Array:
    return functools.reduce(namespace(ratios[0]).maximum, ratios)
