"""The default way to give every training bone the template's vertices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.groups import sum_by
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import fit_rigid
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model.frames import inside_out
from anatomykit.shape_model.placement import Placement, Reference, is_symmetric
from anatomykit.shape_model.registration import Registration, Target, smoothers_for
from anatomykit.shape_model.topology import border_edges, directed_edges

Answer = TypeVar("Answer")

#: So many bones are enough for the first mean, which only has to be nearer to each bone than the template is.
_FIRST_MEAN_FROM = 6
_RELAXATIONS = 10


@dataclass(frozen=True, eq=False)
class Corresponded:
    """`shapes`, (subjects, n, 3), each lie on their own mesh, and so are mirrored where `is_mirrored` says.

    `reflections` are the same vertices on the mirror image of each bone, if the bone is symmetric.
    """

    shapes: Array
    is_mirrored: list[bool]
    reflections: Array | None = None


def register_all(meshes: Sequence[Mesh], template: Mesh, progress: Progress) -> Corresponded:
    """Each bone is placed on the template, which is deformed onto some of them. Their mean is deformed onto all."""
    xp = namespace(template.vertices)
    reference = Reference(_relaxed(template))
    shape, numbers = reference.shape, list(range(len(meshes)))

    def each(work: Callable[[int, Progress], Answer], items: list[int], part: Progress) -> list[Answer]:
        return in_parallel(work, items, part, shape.vertices)

    def place(number: int, waiting: Progress) -> tuple[Placement, Placement]:
        waiting("Aligning the bones", 0)
        return reference.place(meshes[number], 1), reference.place(meshes[number], -1)

    pairs = each(place, numbers, progress.part(0, 0.15))
    has_no_side = is_symmetric(pairs)
    placed = [pair[0] if has_no_side else min(pair, key=lambda placement: placement.cost) for pair in pairs]

    def target(mesh: Mesh, placement: Placement) -> Target:
        moved = placement.frame.mesh_inward(mesh)
        return Target(inside_out(moved) if placement.is_mirrored else moved, len(shape.vertices))

    def roughly(number: int, waiting: Progress) -> Array:
        return first.onto(target(meshes[number], placed[number]), waiting, is_rough=True)

    # The best-placed three quarters, so that a wrong bone stays out of the mean.
    likely = sorted(numbers, key=lambda number: placed[number].cost)[: max(3 * len(meshes) // 4, 2)]
    smoothers = smoothers_for(shape)
    first = Registration(shape, smoothers)
    rough = xp.stack(each(roughly, likely[:: -(-len(likely) // _FIRST_MEAN_FROM)], progress.part(0.15, 0.35)))
    mean = _relaxed(shape.moved(fit_rigid(rough, shape.vertices).apply(rough).mean(axis=0)))
    second = Registration(mean, smoothers)

    def finely(number: int, waiting: Progress) -> Array:
        return placed[number].frame.outward(second.onto(target(meshes[number], placed[number]), waiting))

    shapes = xp.stack(each(finely, numbers, progress.part(0.35, 1)))
    if not has_no_side:
        return Corresponded(shapes, [placement.is_mirrored for placement in placed])

    def reflected(number: int, waiting: Progress) -> Array:
        return pairs[number][1].frame.outward(second.onto(target(meshes[number], pairs[number][1]), waiting))

    return Corresponded(shapes, [False] * len(meshes), xp.stack(each(reflected, numbers, progress.part(1, 1))))


def as_given(meshes: Sequence[Mesh]) -> Corresponded:
    """Meshes that are in correspondence already. One that suits the first better as a mirror image is mirrored."""
    xp = namespace(meshes[0].vertices)
    shapes = xp.stack([mesh.vertices for mesh in meshes])
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    return Corresponded(shapes, download(xp.linalg.det(centred.swapaxes(1, 2) @ centred[0]) < 0).tolist())


def in_parallel(
    work: Callable[[int, Progress], Answer], items: list[int], progress: Progress, like: Array
) -> list[Answer]:
    """`work` on each item. They run side by side, so only those that are finished count towards the share done."""
    finished: list[int] = []
    waiting = Progress(lambda stage, _: progress(stage, len(finished) / len(items)))

    def run(item: int) -> Answer:
        answer = work(item, waiting)
        finished.append(item)
        return answer

    return map_on_cores(run, items, like)


def _relaxed(mesh: Mesh) -> Mesh:
    """The vertices slid along the surface until they are about evenly spaced. A border stays where it is."""
    xp = namespace(mesh.vertices)
    starts, ends = directed_edges(mesh)
    pace = xp.full((len(mesh.vertices), 1), 0.5, dtype=mesh.vertices.dtype)
    pace[border_edges(mesh)[0]] = 0
    for _ in range(_RELAXATIONS):
        vertices, normals, areas = mesh.vertices, mesh.vertex_normals, mesh.vertex_areas[ends]
        pulls = sum_by(starts, (vertices[ends] - vertices[starts]) * areas[:, None], len(vertices))
        pulls = (pulls / xp.maximum(sum_by(starts, areas, len(vertices)), 1e-30)[:, None]).astype(vertices.dtype)
        mesh = mesh.moved(vertices + pace * (pulls - normals * dot(pulls, normals)[:, None]))
    return mesh
