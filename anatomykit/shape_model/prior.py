"""What the default fit believes about an unseen bone: a Gaussian process over the model's vertices."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array


@dataclass(frozen=True, eq=False)
class Prior:
    """Each of the c `terms`, (n, 3, c), is a displacement that is multiplied by a random field of variance 1.

    That field is smooth over the term's entry in `reaches`, (c,), or is one number for the whole bone where the reach
    is 0. Those come first, the principal modes foremost. `roughness` is the RMS detail that the vertices cannot hold.
    All three are shares of the size; `mean`, (n, 3), is in millimetres.
    """

    mean: Array
    terms: Array
    reaches: Array = field(metadata=ON_HOST)
    roughness: float

    @cached_property
    def levels(self) -> list[tuple[float, slice]]:
        """Each reach, and the terms that have it."""
        bounds = [0, *(np.flatnonzero(np.diff(self.reaches)) + 1).tolist(), len(self.reaches)]
        return [(float(self.reaches[start]), slice(start, stop)) for start, stop in itertools.pairwise(bounds)]
