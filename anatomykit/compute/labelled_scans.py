"""Greys and labels of several scans, read at many places of any of them in one operation."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, on_device
from anatomykit.compute.gathering import gathered


class ScanValues(NamedTuple):
    """Each is (views, rows, places). `grey` and `known` have a row for each channel, and `is_inside` has one.

    `fractions` are the labels' partial volumes.
    """

    grey: Array
    known: Array
    is_inside: Array
    fractions: Array


class ScanSampler:
    """For each scan, its float32 greys and where they are known, each (channels, *grid), and its uint8 labels.

    Along an axis that `is_thick`, the nearest slice is read.
    """

    def __init__(self, scans: Sequence[tuple[Array, Array, Array]], is_thick: Array) -> None:
        self._scans, self._is_thick = scans, is_thick
        self._joined: Any = None
        if on_device(scans[0][0]):
            from anatomykit.compute.gpu.labelled_scans import JoinedScans

            self._joined = JoinedScans(scans, is_thick)

    def at(self, numbers: Array, places: Array, wanted: Array) -> ScanValues:
        """View i is of scan `numbers[i]`, at the float32 indices `places[i]`, (d, n), and the labels `wanted[i]`.

        Only the places are on the device.
        """
        if self._joined is not None:
            return ScanValues(*self._joined.at(numbers, places, wanted))
        views = [self._one_view(*each) for each in zip(numbers, places, wanted, strict=True)]
        return ScanValues(*map(np.stack, zip(*views, strict=True)))

    def _one_view(self, number: int, places: Array, wanted: Array) -> tuple[Array, ...]:
        greys, knowns, labels = self._scans[number]
        nearest = first = np.zeros(places.shape[1], np.int64)
        is_inside, fractions, strides = np.ones(places.shape[1], bool), [], []
        for axis, (place, side) in enumerate(zip(places, labels.shape, strict=True)):
            stride, held = int(np.prod(labels.shape[axis + 1 :])), place.clip(0, side - 1.001)
            is_inside &= abs(place - held) < 0.5
            rounded = np.rint(held)
            below = rounded if self._is_thick[axis] or side == 1 else np.floor(held)
            nearest, first = nearest + rounded.astype(np.int64) * stride, first + below.astype(np.int64) * stride
            if below is not rounded:
                fractions.append(held - below)
                strides.append(stride)
        offsets = [int(np.dot(corner, strides)) for corner in itertools.product((0, 1), repeat=len(strides))]
        weights = np.ones((1, len(first)), np.float32)
        for fraction in reversed(fractions):
            above = weights * fraction
            weights = np.concatenate([weights - above, above])

        def corners(values: Array) -> Array:
            return np.stack([gathered(values.ravel()[offset:], first) for offset in offsets])

        grey = np.stack([np.einsum("cn,cn->n", corners(each), weights) for each in greys])
        known, labels = np.stack([gathered(each.ravel(), nearest) for each in knowns]), corners(labels)
        # Only where labels meet is there anything to interpolate.
        edge, wanted = np.flatnonzero((labels != labels[0]).any(axis=0)), wanted.astype(np.uint8)[:, None]
        shares = (labels[0] == wanted).astype(np.float32)
        shares[:, edge] = ((labels[:, edge] == wanted[:, None]) * weights[:, edge]).sum(axis=1)
        return grey, known, is_inside[None], shares
