"""Salient points (Agathos and others, 2010): the tips of a shape, and the core of its body."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.groups import argmin_by, max_by, sum_by
from anatomykit.parts.patches import coarsen
from anatomykit.parts.regions import SPECK, Regions

#: About 200 samples stand for the whole surface in the sum of distances.
_SAMPLE_SPACING = 0.08
#: A tip's summed distance is at least this many times the core's. On a ball the maxima are only noise.
_LEAST_CONTRAST = 1.15
#: With fewer samples on a shell, the maxima show where the samples fell and not its shape.
_LEAST_SAMPLES = 12


@dataclass(frozen=True, eq=False)
class SalientPoints:
    """`protrusion` is each region's summed geodesic distance to the rest of its shell.

    `cores` are its minima, one on each shell, the largest shell first. `tips` are its merged maxima, the highest first.
    """

    protrusion: Array
    cores: Array
    tips: Array


def salient_points(regions: Regions, rings: int) -> SalientPoints:
    xp = namespace(regions.areas)
    shell_count, shell = regions.shells
    shell_areas = sum_by(shell, regions.areas, shell_count)
    is_solid = shell_areas >= xp.minimum(shell_areas.max(), SPECK)
    samples = coarsen(regions, _SAMPLE_SPACING)
    used = xp.flatnonzero(is_solid[shell[samples.sites]])
    distances = regions.graph.distances(samples.sites[used])
    protrusion = samples.regions.areas[used] @ xp.where(xp.isfinite(distances), distances, 0)
    cores = argmin_by(shell, protrusion, shell_count).astype(xp.int64)
    is_sampled = sum_by(shell[samples.sites], xp.ones(len(samples.sites)), shell_count) >= _LEAST_SAMPLES
    stands_out = (protrusion > _LEAST_CONTRAST * protrusion[cores][shell]) & is_sampled[shell]
    peaks = xp.flatnonzero(stands_out & (protrusion >= _ring_maximum(regions, protrusion, rings)))
    by_size = xp.argsort(-shell_areas, kind="stable")
    tips = _merged(regions, peaks[xp.argsort(-protrusion[peaks], kind="stable")])
    return SalientPoints(protrusion, cores[by_size[is_solid[by_size]]], tips)


def _ring_maximum(regions: Regions, values: Array, rings: int) -> Array:
    xp = namespace(values)
    here, there = xp.concatenate([regions.first, regions.second]), xp.concatenate([regions.second, regions.first])
    for _ in range(rings):
        values = xp.maximum(values, max_by(here, values[there], len(values)))
    return values


def _merged(regions: Regions, peaks: Array) -> Array:
    """The peaks that have no higher one kept within half the mean distance between the peaks of their shell."""
    if len(peaks) < 2:
        return peaks
    with host_stage("merging tips"):
        apart = download(regions.graph.distances(peaks)[:, peaks])
    same_shell = np.isfinite(apart)
    totals, counts = np.where(same_shell, apart, 0).sum(axis=1), same_shell.sum(axis=1)
    reach = same_shell @ totals / np.maximum(counts * (counts - 1), 1) / 2
    kept: list[int] = []
    for peak in range(len(apart)):
        if (apart[peak, kept] >= reach[peak]).all():
            kept.append(peak)
    return peaks[namespace(peaks).asarray(kept)]
