"""What the default fit is given, and what it believes after each round. All of it is in the model's `Frame`."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from anatomykit.compute.arrays import Array
from anatomykit.geometry.rigid import Rigid
from anatomykit.shape_model.sites import Sites


@dataclass(frozen=True, eq=False)
class Probing:
    """The points, and what is known of them. The points called `named` are at the model's sites `landmarks`."""

    points: Array
    offset: float
    noise: float | None
    named: Array | None = None
    landmarks: Sites | None = None

    def first(self, count: int) -> "Probing":
        return dataclasses.replace(self, points=self.points[:count])

    def unnamed(self) -> "Probing":
        return Probing(self.points, self.offset, self.noise)


class _Batch:
    def __getitem__(self, index: Any) -> Any:
        """One or several of the batch."""
        return type(self)(**{name: None if part is None else part[index] for name, part in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Solution(_Batch):
    """A Gaussian process conditioned on heights at `places`, whose `slopes`, (m, c), are those of the prior's terms.

    `drives`, (m, c), are what each place adds to each term's field, and `wide_root` is the whitened `wide_slopes`.
    """

    places: Array
    slopes: Array
    pivot: Array
    novelty: Array
    whitener: Array
    wide_root: Array
    drives: Array


@dataclass(frozen=True, eq=False)
class Estimate(_Batch):
    """`pose` takes the points to the model. At each point the surface is off the mean by `shifts`, and its normal by
    `tilts`. `trust` is the chance that the point is no stray, and `spread` the variance expected of its height.
    `noise_variance` and `novelty` are (1,).
    """

    pose: Rigid
    shifts: Array
    tilts: Array
    noise_variance: Array
    novelty: Array
    trust: Array | None = None
    spread: Array | None = None
    solution: Solution | None = None
    cost: Array | None = None
