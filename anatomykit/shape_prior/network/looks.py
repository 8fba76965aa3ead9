"""The networks' logits with the window at one place in a scan."""

from collections.abc import Sequence

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.image import Image
from anatomykit.geometry.masks import bounding_box
from anatomykit.shape_prior import thresholds
from anatomykit.shape_prior.network.model import Member, NetworkModel
from anatomykit.shape_prior.network.patch import Patch
from anatomykit.shape_prior.network.placement import mirror, window_affine
from anatomykit.shape_prior.network.unet import forward, split_cells, voxel_logits

#: Each look's shift, in coarse voxels, and whether it is mirrored if the anatomy is symmetric. A network's answer
#: depends a little on how the voxels fall into its cells.
LOOKS = (
    ((0.5, 0.5, -1.5), False),
    ((-0.5, -1.5, 0.5), True),
    ((1.5, -0.5, 1.5), True),
    ((-1.5, 1.5, -0.5), False),
)


class PlacedWindow:
    """`rotation` may also enlarge the window. It, the centre and the scans are in the `scan_frame`."""

    def __init__(self, model: NetworkModel, scans: Sequence[Image], centre: Array, rotation: Array) -> None:
        window = model.window
        patch = Patch.cut(scans, window.fine.spacing, 1.2 * window.corners @ rotation.T + centre)
        self.patch = patch.levelled(model.probes(centre, rotation))
        self.affine = window_affine(window, patch.grid, centre, rotation)
        self._model, self._blurred = model, self.patch.blurred(window)

    def glance(self) -> Image:
        """The coarse stage's labels."""
        logits, inside = zip(*(self._coarse_logits(member, self.affine) for member in self._model.members), strict=True)
        return Image(
            namespace(logits[0]).stack(logits).sum(axis=0).argmax(axis=0) * inside[0],
            self.affine @ self._model.window.to_fine,
        )

    def look(self, number: int, grey: Array, known: Array) -> Array:
        """The logits, (labels + 1, *grid), of one of the `LOOKS` at the patch as sampled on the fine grid."""
        model, window, xp, affine = self._model, self._model.window, namespace(grey), self.affine
        member, axis, shape = model.members[number % len(model.members)], model.anatomy.mirror_axis, window.fine.shape
        if is_mirrored := axis >= 0 and LOOKS[number][1]:
            grey, known, affine = xp.flip(grey, axis + 1), xp.flip(known, axis + 1), affine @ mirror(shape, axis)
        steps, shift = np.diag(window.to_fine)[:-1] * np.subtract(window.coarse.pool, 1), np.eye(len(shape) + 1)
        shift[:-1, -1] = steps * LOOKS[number][0][-len(shape) :]
        logits = window.refined(self._coarse_logits(member, affine @ shift)[0][None], -shift[None, :-1, -1], shape)[0]
        # Far from every label there is nothing to correct.
        start, stop = bounding_box(logits[1:].max(axis=0) > logits[0] - thresholds.CERTAIN_LOGIT)
        unit = window.fine.unit
        sides = np.minimum(-((start - stop - 2 * unit) // unit) * unit, shape)
        start = np.clip(start - unit + (start + (shift[:-1, -1] > 0)) % 2, 0, shape - sides)
        box = (slice(None), *map(slice, start.tolist(), (start + sides).tolist()))
        inputs = window.fine_inputs(
            grey[None, *box], known[None, *box], split_cells(logits[None, *box], window.fine.pool)
        )
        logits[box] += voxel_logits(forward(model.layers[1], member[1], inputs)[-1], window.fine.pool)[0]
        logits -= logits[0].copy()
        return xp.flip(logits, axis + 1)[xp.asarray(model.anatomy.mirror_labels)] if is_mirrored else logits

    def _coarse_logits(self, member: Member, affine: Array) -> tuple[Array, Array]:
        """Also where the scan is."""
        window = self._model.window
        grey, known, inside = self._blurred.sampled(affine @ window.to_fine, window.coarse.shape)
        logits = forward(self._model.layers[0], member[0], window.coarse_inputs(grey[None], known[None]))[-1]
        return voxel_logits(logits, window.coarse.pool)[0], inside
