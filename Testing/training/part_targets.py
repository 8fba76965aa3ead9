"""What people made of each link, isoline and cut of a shell: the values that the scorer learns."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anatomykit.parts.isolines import sums_along
from anatomykit.parts.patches import coarsen
from anatomykit.parts.shells import PATCH_WIDTH, patch_widths, sharpness_of, shells_to_cut
from anatomykit.parts.surface import clean_surface
from anatomykit.parts.survey import Survey, survey_of


@dataclass(frozen=True, eq=False)
class Lesson:
    """`people` is (people, patches), and `closeness`, (links, people), is 1 on a person's boundary and 0 far off."""

    survey: Survey
    people: np.ndarray
    closeness: np.ndarray

    @classmethod
    def of(cls, drawn):
        """The lesson of a mesh's largest shell. A patch is in the part that holds most of it."""
        surface = clean_surface(drawn.mesh)
        patches = coarsen(surface.faces, patch_widths(surface.faces))
        shell = max(
            shells_to_cut(patches.regions, sharpness_of(surface.faces, patches)), key=lambda shell: len(shell.patches)
        )
        votes = (
            sparse.coo_array((surface.faces.areas, (patches.patch_of, person[surface.input_of_face]))).toarray()
            for person in drawn.people
        )
        regions, closeness = shell.regions, []
        people = np.array([vote.argmax(axis=1)[shell.patches] for vote in votes], np.uint8)
        for person in people:
            crossings = regions.crossings(person)
            distances = np.full(len(regions), np.inf)
            if len(crossings):
                beside = np.concatenate([regions.first[crossings], regions.second[crossings]])
                distances = regions.graph.nearest_source(beside, 4 * PATCH_WIDTH)[0]
            closeness.append(np.exp(-(((distances[regions.first] + distances[regions.second]) / 2 / PATCH_WIDTH) ** 2)))
        return cls(survey_of(shell), people, np.array(closeness, np.float32).T)

    def link_targets(self):
        regions = self.survey.regions
        crossed = (self.people[:, regions.first] != self.people[:, regions.second]).mean(axis=0)
        return (0.7 * crossed + 0.3 * self.closeness.mean(axis=1))[:, None]

    def loop_targets(self, isolines):
        columns = np.column_stack([np.ones(len(self.closeness)), self.closeness])
        sums = sums_along(self.survey.regions, isolines.steps, columns)[isolines.fields, isolines.levels]
        return (np.clip(sums[:, 1:] / np.maximum(sums[:, :1], 1e-5), 0, 1) ** 2).mean(axis=1, keepdims=True)

    def cut_targets(self, options):
        """Averaged over people: whether they cut along it, whether it leaves their parts whole, and how many of the
        pairs of patches that it separates they separate too.
        """
        followed = (options.crossings @ self.closeness / options.crossings.sum(axis=1)[:, None]) ** 2
        people, patches = self.people.shape
        parts = int(self.people.max()) + 1
        members = np.zeros((patches, people, parts), np.float32)
        members[np.arange(patches), np.arange(people)[:, None], self.people] = self.survey.regions.areas
        shared = options.halves.reshape(-1, patches).astype(np.float32) @ members.reshape(patches, -1)
        one, other = shared.reshape(-1, 2, people, parts).transpose(1, 0, 2, 3)
        areas = one.sum(axis=2), other.sum(axis=2)
        whole = np.exp(-((np.minimum(one, other).sum(axis=2) / np.minimum(*areas) / 0.35) ** 2))
        apart = 1 - (one * other).sum(axis=2) / (areas[0] * areas[1])
        return np.column_stack([target.mean(axis=1) for target in (followed, whole, apart)])
