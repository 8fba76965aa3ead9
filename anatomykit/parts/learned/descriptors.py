"""Shape descriptors of a shell's patches: curvature, thickness and protrusion, at several scales."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anatomykit.compute.arrays import Array
from anatomykit.compute.groups import max_by, min_by, sum_by
from anatomykit.compute.threads import side_by_side
from anatomykit.geometry.sampling import farthest_nodes
from anatomykit.geometry.vectors import dot, length, unit
from anatomykit.parts.learned.features import Features, add_prefix, name_columns
from anatomykit.parts.learned.shells import Shell
from anatomykit.parts.mesh.dual_graph import DualGraph
from anatomykit.parts.mesh.patches import make_patches
from anatomykit.parts.thresholds import EXTREMITIES, PATCH_WIDTH, SMOOTHING_ROUNDS, WINDOW_RADII


@dataclass(frozen=True, eq=False)
class ShellDescriptors:
    """`extremities` are patches far from each other, and `core` is the one that protrudes least.

    `patches` and `links` have a value for each patch and link, and `whole` has one for the shell.
    """

    shell: Shell
    extremities: Array
    core: int
    patches: Features
    links: Features
    whole: dict[str, float]

    def repeat_whole(self, rows: int) -> Features:
        return {f"shell_{name}": np.full(rows, value) for name, value in self.whole.items()}


def describe_patches(shell: Shell) -> ShellDescriptors:
    """Descriptors that do not change with pose, unit or mirroring. Names that start with `scale0` are the finest.

    Protrusion is the mean geodesic distance to the rest of the shell, here to its extremities.
    """
    graph, areas = shell.graph, shell.graph.areas
    smoother = _smoothing_matrix(graph)

    def smooth(features: Features, rounds: int) -> Features:
        return name_columns(features, _smooth_values(smoother, np.column_stack(list(features.values())), rounds))

    extremities = farthest_nodes(graph.geodesics, length(graph.centres).argmax(axis=0, keepdims=True), EXTREMITIES)
    distances = graph.geodesics.distances(extremities)
    protrusion = sum_by(distances.argmin(axis=0), areas, len(extremities)) @ distances
    (links, patches), thickness = side_by_side(
        areas, lambda: _curvature_features(graph, smoother), lambda: _thickness_features(graph)
    )
    links |= name_columns(("crease", "concave_crease"), np.arcsinh(5 * shell.creases))
    patches |= smooth(thickness, 2)
    context = {name: patches[name] for name in ("thickness", "scale1_max_curvature")}
    context |= {f"scale{n}_concavity": np.minimum(patches[f"scale{n}_min_curvature"], 0) for n in (0, 1)}
    context = smooth(context, 4)
    patches |= add_prefix("near", context) | add_prefix("far", smooth(context, 16))
    sharpness = name_columns(("concave_sharpness", "convex_sharpness"), shell.sharpness)
    patches |= sharpness | {f"{name}_contrast": sharpness[name] - mean for name, mean in smooth(sharpness, 8).items()}
    patches |= {
        "protrusion": protrusion / (areas @ protrusion),
        "log_extremity_distance": np.log(distances.min(axis=0) + PATCH_WIDTH),
        "centre_distance": length(graph.centres),
        "outwardness": dot(unit(graph.centres), graph.normals),
    }
    variances = np.linalg.eigvalsh((graph.centres.T * areas) @ graph.centres)
    whole = {
        **{f"log_variance{axis}": np.log(abs(variance) + 1e-4) for axis, variance in enumerate(variances)},
        "log_volume": np.log(abs(areas @ dot(graph.centres, graph.normals)) / 3 + 1e-4),
        "protrusion": areas @ protrusion,
        "roughness": np.abs(links["scale0_curvature"] - links["scale1_curvature"]).mean(),
        **{f"scale{n}_concavity": np.minimum(links[f"scale{n}_curvature"], 0).mean() for n in range(3)},
        **{name: areas @ patches[name] for name in ("thickness", *sharpness)},
    }
    return ShellDescriptors(shell, extremities, int(protrusion.argmin()), patches, links, whole)


def link_features(descriptors: ShellDescriptors) -> Features:
    """What the link classifier is given, which is the same whichever end of a link comes first."""
    graph, patches = descriptors.shell.graph, descriptors.patches
    values = np.array(list(patches.values()), np.float32)
    here, there = values.take(graph.first, axis=1).T, values.take(graph.second, axis=1).T
    return {
        **descriptors.links,
        "link_length": graph.link_lengths / PATCH_WIDTH,
        "border_length": graph.border_lengths / PATCH_WIDTH,
        **add_prefix("sum", name_columns(patches, here + there)),
        **add_prefix("difference", name_columns(patches, np.abs(here - there))),
        **descriptors.repeat_whole(len(here)),
    }


def shell_features(descriptors: ShellDescriptors) -> Features:
    """What the classifier of jointed shapes is given: the descriptors of a sample of the patches."""
    patches = {name: values[::4] for name, values in descriptors.patches.items()}
    return patches | descriptors.repeat_whole(len(patches["thickness"]))


def _smoothing_matrix(graph: DualGraph) -> sparse.csr_array:
    """It mixes each patch's value half and half with its neighbours'."""
    count, own = len(graph), np.arange(len(graph))
    here, there = np.concatenate([graph.first, graph.second]), np.concatenate([graph.second, graph.first])
    borders = np.tile(graph.border_lengths, 2)
    weights = np.concatenate([borders / sum_by(here, borders, count)[here], np.ones(count)]) / 2
    return sparse.csr_array((weights, (np.concatenate([here, own]), np.concatenate([there, own]))), (count, count))


def _smooth_values(smoother: sparse.csr_array, values: Array, rounds: int) -> Array:
    for _ in range(rounds):
        values = smoother @ values
    return values


def _curvature_features(graph: DualGraph, smoother: sparse.csr_array) -> tuple[Features, Features]:
    """At each scale, the normal curvature along each link, and what that and the smoothing show of each patch."""
    count, ends = len(graph), np.concatenate([graph.first, graph.second])
    directions = graph.link_vectors * (PATCH_WIDTH / np.maximum(graph.link_lengths, PATCH_WIDTH / 2) ** 2)[:, None]
    # Patches are small where creases crowd them.
    smoothed, links, patches = np.hstack([graph.normals, graph.centres]), {}, {}
    patches["scale0_width"] = np.sqrt(graph.areas) / PATCH_WIDTH
    for scale, rounds in enumerate(SMOOTHING_ROUNDS):
        smoothed = _smooth_values(smoother, smoothed, rounds)
        mean_normals, centres = np.hsplit(smoothed, 2)
        normals, name = unit(mean_normals), f"scale{scale}"
        changes = normals.take(graph.second, axis=0) - normals.take(graph.first, axis=0)
        curvature = links[f"{name}_curvature"] = np.arcsinh(5 * (scale + 1) * dot(changes, directions))
        patches[f"{name}_min_curvature"] = min_by(ends, np.tile(curvature, 2), count)
        patches[f"{name}_max_curvature"] = max_by(ends, np.tile(curvature, 2), count)
        if rounds:
            heights = dot(graph.centres - centres, normals) / PATCH_WIDTH
            patches[f"{name}_height"] = np.arcsinh(20 / (scale + 1) * heights)
            patches[f"{name}_flatness"] = length(mean_normals)
    return links, patches


def _thickness_features(graph: DualGraph) -> Features:
    """The log radii of the largest balls that touch each patch from inside (thickness) and outside (clearance), and
    the surface's area, flux and centroid within Gaussian windows.
    """
    samples = make_patches(graph, 2.5 * PATCH_WIDTH)
    points, normals = graph.centres.astype(np.float32), graph.normals[samples.sites].astype(np.float32)
    origins, ones = points[samples.sites], np.ones((len(points), 1), np.float32)
    lifted = np.hstack([points, dot(points, points)[:, None], ones]).T
    # One product gives the squared distance from each sample to each patch, padded by a patch's width.
    squares = np.column_stack([-2 * origins, ones[samples.sites], dot(origins, origins) + PATCH_WIDTH**2]) @ lifted
    # A ball that touches a sample and passes through a patch has twice their height over squared distance as curvature.
    curvatures = np.column_stack([normals, np.zeros_like(origins[:, 0]), -dot(normals, origins)]) @ lifted
    curvatures /= np.maximum(squares, PATCH_WIDTH**2, out=squares)
    features = {
        "thickness": -np.log1p(2 * np.abs(curvatures.min(axis=1))),
        "clearance": -np.log1p(2 * np.abs(curvatures.max(axis=1))),
    }
    areas, between_samples = samples.graph.areas, squares.take(samples.sites, axis=1)
    vector_areas = sum_by(samples.patch_of, graph.normals * graph.areas[:, None], len(areas))
    moments = sum_by(samples.patch_of, dot(graph.centres, graph.normals) * graph.areas, len(areas))
    summed = [values.astype(np.float32) for values in (areas, moments, vector_areas, origins * areas[:, None])]
    for radius in WINDOW_RADII:
        window = np.exp(np.maximum(between_samples / -(radius**2), -30))
        area, moment, vector_area, position = (window @ values for values in summed)
        area += 1e-9
        offsets = position / area[:, None] - origins
        features |= {
            f"window{radius}_log_area": np.log(area / radius**2),
            f"window{radius}_flux": (moment - dot(vector_area, origins)) / area / radius,
            f"window{radius}_centroid_height": dot(offsets, normals) / radius,
            f"window{radius}_centroid_distance": length(offsets) / radius,
        }
    return {name: values[samples.patch_of] for name, values in features.items()}
