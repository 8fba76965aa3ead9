"""A split with its parts' names, and the corrections that keep the two in step. All of it is on the host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.parts.catalogue import Catalogue
from anatomykit.parts.edits import divide_part, merge_parts
from anatomykit.parts.examples.job import LikeSplit, reseed_like
from anatomykit.parts.job import reseed, resplit_mesh
from anatomykit.parts.placing import locate_seeds
from anatomykit.parts.results import Split, doubts, label_image
from anatomykit.parts.seeds import Seeds, checked_seeds
from anatomykit.parts.settings import SplitSettings
from anatomykit.report import Report

#: A merge or a division in plain values, which a saved scene can hold: its parts, and its seeds' points, parts, names.
Edit: TypeAlias = tuple[list[int], list[list[float]], list[int], list[str]]


@dataclass(frozen=True, eq=False)
class SplitState:
    """`seed_names` are those of the seeds' parts. `learnt` is set if the parts are like some examples'."""

    split: Split
    catalogue: Catalogue
    device: str
    seed_names: Sequence[str] = ()
    learnt: LikeSplit | None = None
    edits: tuple[Edit, ...] = ()

    @classmethod
    def of(cls, split: Split, seed_names: Sequence[str]) -> "SplitState":
        return cls(split, Catalogue().extended(len(split.areas), seed_names), split.device, seed_names)

    @classmethod
    def like(cls, learnt: LikeSplit) -> "SplitState":
        return cls(learnt.split, learnt.catalogue, learnt.device, learnt=learnt)

    @cached_property
    def rated(self) -> Split:
        """The split, with a learnt boundary in doubt only as far as the shape and the examples both leave it so."""
        if self.learnt is None:
            return self.split
        boundaries = self.split.boundaries
        trust = np.array([self.learnt.trust.get(number, 0) for number in self.catalogue.numbers])
        doubt = (1 - boundaries.confidences) * (1 - trust[boundaries.parts].min(axis=1))
        return replace(self.split, boundaries=replace(boundaries, confidences=1 - doubt))

    def summary(self) -> dict[str, Any]:
        split, boundaries, learnt = self.split, self.rated.boundaries, self.learnt or Report()
        numbered = doubts(split.boundaries, [str(part) for part in range(len(split.areas))])
        others = tuple(warning for warning in split.warnings if warning not in numbered)
        weakest = {"weakest_cut_percent": 100 * float(boundaries.confidences.min())} if len(boundaries.parts) else {}
        return {
            "figures": {**split.figures, **weakest, **learnt.figures},
            "warnings": learnt.warnings + doubts(boundaries, self.catalogue.names) + others,
            "device": self.device,
        }

    def label_image(self) -> Image:
        return label_image(self.split, self.catalogue.voxel_labels)

    def parts_under(self, points: Seeds | None) -> list[int]:
        if points is None:
            raise InputError("place a point on each part first")
        apart = [Seeds(point[None], np.zeros(1, np.int64), points.name) for point in points.points]
        return [int(self.split.part_labels.sites[locate_seeds(self.split.prepared, each).sites[0]]) for each in apart]

    def recounted(self, settings: SplitSettings, progress: Progress) -> "SplitState":
        if self.learnt is None:
            return self.of(resplit_mesh(self.split.prepared, settings, progress), self.seed_names)
        return self.like(reseed_like(self.learnt, self.learnt.seeds, self.learnt.seed_names, settings, progress))

    def reseeded(
        self, seeds: Seeds | None, names: Sequence[str], settings: SplitSettings, progress: Progress
    ) -> "SplitState":
        if self.learnt is None:
            return self.of(reseed(self.split.prepared, seeds, settings, progress), names)
        return self.like(reseed_like(self.learnt, seeds, names, settings, progress))

    def merged(self, parts: Sequence[int]) -> "SplitState":
        first, *others = distinct = list(dict.fromkeys(parts)) or [0]
        if not others:
            raise InputError("merging needs two or more different parts")
        split, rows, lowest = self.split, list(range(len(self.catalogue.names))), min(distinct)
        for part in sorted(distinct, reverse=True)[:-1]:
            split = merge_parts(split, lowest, part)
            del rows[part]
        rows[lowest] = first
        return replace(
            self, split=split, catalogue=self.catalogue.taken(rows), edits=(*self.edits, (distinct, [], [], []))
        )

    def divided(self, part: int, seeds: Seeds | None = None, names: Sequence[str] = ()) -> "SplitState":
        split = divide_part(self.split, part, seeds)
        placed = checked_seeds(seeds)
        edit = [part], placed.points.tolist(), placed.parts.tolist(), list(names)
        catalogue = self.catalogue.extended(len(split.areas), names[1:])
        return replace(self, split=split, catalogue=catalogue, edits=(*self.edits, edit))

    def edited(self, edits: Sequence[Edit]) -> "SplitState":
        state = self
        for parts, points, seed_parts, names in edits:
            if max(parts) >= len(state.catalogue.names):
                raise InputError("its merges and divisions no longer fit its inputs; apply again")
            seeds = Seeds(np.array(points), np.array(seed_parts)) if points else None
            state = state.merged(parts) if len(parts) > 1 else state.divided(parts[0], seeds, names)
        return state
