"""The default build and fit, on the real bones of people s11 to s13, with models of the other ten.

A stage is scored on the cases that it exists for, and the other cells of its row are NaN. A score is the mean distance
to the true bone in millimetres, unless its case says otherwise, and infinite if the input is refused. Damage, noise
and points are simulated.
"""

import functools
import pkgutil

import numpy as np
from scipy.spatial.transform import Rotation

from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.geometry.topology import flip_faces
from anatomykit.phantoms.bones import probe
from anatomykit.shape_model import Specimen, fit_model
from anatomykit.shape_model.model import GaussianProcessPrior
from anatomykit.shape_model.preprocess.outer_surface import OuterSurface
from anatomykit.shape_model.preprocess.shells import Shells
from anatomykit.shape_model.settings import FitSettings
from benchmarks.quality.shape_model import FOLDS, bones_of, build, cut_at, landmarks_of, part_of, score, split
from support.femurs import mirrored
from support.shared import DATA

WHOLE, THERE, IN_BAND = range(3)


def with_cavity(bone, _):
    wall = flip_faces(bone.moved(bone.vertices - 4 * bone.vertex_normals))
    vertices = np.concatenate([bone.vertices, wall.vertices])
    return Mesh(vertices, np.concatenate([bone.faces, wall.faces + len(bone.vertices)]), bone.name)


DAMAGE = {
    "hollow": with_cavity,
    "cut": lambda bone, random: cut_at(bone, random.uniform(0.25, 0.6)),
}


def one_per_person(bones):
    return {bone.name[:3]: bone for bone in bones}.values()


@functools.cache
def model_of(kind, damage, _switched_off):
    """Of all 18 femurs or 10 sacra, or of one damaged femur of each person. Every third femur is a left one."""
    bones, random = split(kind, FOLDS[-1])[0], np.random.default_rng(0)
    if damage:
        bones = [DAMAGE[damage](bone, random) for bone in one_per_person(bones)]
    is_left = [kind == "femurs" and at % 3 == 2 for at in range(len(bones))]
    rights = [bone for bone, left in zip(bones, is_left, strict=True) if not left]
    named = [] if damage else list(filter(None, map(landmarks_of, rights)))
    return build([mirrored(bone) if left else bone for bone, left in zip(bones, is_left, strict=True)], named).model


def fit(specimen, kind="femurs", damage=""):
    stage = switched_off_stage()
    return fit_model(model_of(kind, damage, stage if stage in BUILD else None), specimen, FitSettings())


def probing(count, repeats, *, kind="femurs", damage="", part=(0, 1), noise=0.5, scale=1, add=None, column=WHOLE):
    """The mean score of `repeats` fits of each bone in random poses. `add` gives further points."""
    scores = []
    for number, bone in enumerate(split(kind, FOLDS[-1])[1]):
        for seed in range(100 * number, 100 * number + repeats):
            vertices = scale * Rotation.random(random_state=seed).apply(bone.vertices)
            whole, probed = bone.moved(vertices), part_of(bone, part).moved(vertices)
            points = probe(probed, count, noise, seed)
            result = fit(Specimen(np.concatenate([points, add(whole, seed)]) if add else points), kind, damage)
            scores.append(score(result.surface, whole, probed, result.band)[column])
    return np.mean(scores)


def outliers(bone, seed):
    return probe(bone, 20, 10, seed + 1)


def far_points(bone, seed):
    return bone.centroid + np.random.default_rng(seed).normal(3000, 5, (10, 3))


@functools.cache
def whole_meshes(_switched_off):
    """The error of the surface, and of the landmarks that it carries."""
    rows = []
    for bone in filter(landmarks_of, split("femurs", FOLDS[-1])[1]):
        result = fit(Specimen.of(PolyMesh.of_mesh(bone)))
        missed = np.linalg.norm(result.landmarks.points - landmarks_of(bone).points, axis=1).mean()
        rows.append((score(result.surface, bone, bone)[WHOLE], missed))
    return np.mean(rows, axis=0)


def size_spread():
    """Of a model of cut bones: how much the modelled fraction of each bone varies, in percent."""
    model, bones = model_of("femurs", "cut", switched_off_stage()), one_per_person(split("femurs", FOLDS[-1])[0])
    sizes = [model.instance(scores).size / bone.size for scores, bone in zip(model.scores, bones, strict=True)]
    return 100 * np.std(sizes) / np.mean(sizes)


def close_contests():
    """Four probings of sacra, picked because several poses fit them about equally well. The model is of s04 to s10."""
    sacra = {int(bone.name[1:]): bone for bone in bones_of("sacra")}
    model, errors = build([sacra[person] for person in range(4, 11)]).model, []
    for person, seed in (2, 3), (3, 9), (11, 12), (12, 24):
        fitted = fit_model(model, Specimen(probe(sacra[person], 40, 0.5, seed)), FitSettings())
        errors.append(score(fitted.surface, sacra[person], sacra[person])[WHOLE])
    return np.mean(errors)


def hip_bones():
    """Of 100 points, on an anatomy that no initial value was set on."""
    with np.load(DATA / "shape-studies" / "pelves.npz") as data:
        hips = [Mesh(*(data[f"s{at:02}_right_hip_{part}"] for part in ("vertices", "faces"))) for at in range(1, 14)]
    hips = [hip.moved(hip.vertices.astype(float)) for hip in hips]
    model = build(hips[:10]).model
    fits = [
        (hip, fit_model(model, Specimen(probe(hip, 100, 0.5, seed)), FitSettings()))
        for hip in hips[10:]
        for seed in range(4)
    ]
    return np.mean([score(fitted.surface, hip, hip)[WHOLE] for hip, fitted in fits])


def named_points():
    errors = []
    for bone in filter(landmarks_of, split("femurs", FOLDS[-1])[1]):
        for seed in range(3):
            named, rows = landmarks_of(bone), np.random.default_rng(seed).permutation(22)[:4]
            points = np.concatenate([named.points[rows], probe(bone, 6, 0.5, seed)])
            errors.append(score(fit(Specimen(points, labels=named.names[rows])).surface, bone, bone)[WHOLE])
    return np.mean(errors)


CASES = {
    "100 points": lambda: probing(100, 2),
    "Distal fifth": lambda: probing(100, 4, part=(0, 0.2)),
    "30 points": lambda: probing(30, 8),
    "Sacrum": lambda: probing(100, 3, kind="sacra"),
    "Sacrum, 40 points": lambda: probing(40, 10, kind="sacra"),
    "Close contests": close_contests,
    "Hip": hip_bones,
    "Whole mesh": lambda: whole_meshes(switched_off_stage())[0],
    "Landmarks": lambda: whole_meshes(switched_off_stage())[1],
    "Hollow": lambda: probing(100, 1, damage="hollow"),
    "Cut": lambda: probing(100, 1, damage="cut", part=(0, 0.2), column=THERE),
    "Cut, spread": size_spread,
    "Outliers": lambda: probing(180, 1, add=outliers),
    "Far points": lambda: probing(100, 1, add=far_points),
    "Dense patch": lambda: probing(10_000, 1, part=(0, 0.1), add=lambda bone, seed: probe(bone, 60, 0.5, seed)),
    "Noisy": lambda: probing(300, 1, noise=1.5),
    "Named": named_points,
    "Scale 0.6": lambda: probing(100, 1, scale=0.6),
    "Scale 0.8": lambda: probing(40, 3, scale=0.8),
    "Band, 20 points": lambda: probing(20, 6, column=IN_BAND),
    "Band, 100 points": lambda: probing(100, 2, column=IN_BAND),
}


def align_unmirrored(reference, meshes, *_, **__):
    return reference.align_meshes(meshes, (1,)), False


def no_deformation(icp, targets, _):
    return np.zeros((len(targets.points), icp._basis.shape[1], 3), np.float32)


def global_prior(mean, basis, length_scales, roughness):
    return GaussianProcessPrior(mean, basis * (length_scales == 0), length_scales, roughness)


ONE_WAY = (((4.0, 4.0), False), ((0.8,), False), ((0.8,), False), ((0.12, 0.12), False))
CORRESPONDENCE, POSE = ("100 points", "Landmarks", "Sacrum"), ("30 points", "Sacrum, 40 points", "Distal fifth")
PRIOR = ("100 points", "Distal fifth")
#: Each stage's cases, and its replacements by their names within the package.
BUILD = {
    "Outer surface": (
        ["Hollow"],
        {
            "preprocess.training_set.sizeable_shells": lambda mesh: Shells([mesh], 0),
            "preprocess.training_set.extract_outer_surface": lambda mesh, **_: OuterSurface(mesh, mesh, mesh),
        },
    ),
    "Cut ends": (["Cut", "Cut, spread"], {"preprocess.outer_surface.find_cuts": lambda *_: ()}),
    "Mirroring": (["100 points"], {"build.correspondence.align_bones": align_unmirrored}),
    "Symmetry test": (["Sacrum"], {"build.rigid_alignment.has_no_side": lambda _: False}),
    "Vertex relaxation": (CORRESPONDENCE, {"build.correspondence._relax_vertices": lambda mesh: mesh}),
    "First mean": (CORRESPONDENCE, {"build.nonrigid_icp.NonRigidIcp.with_vertices": lambda icp, _: icp}),
    "Low-rank deformation": (CORRESPONDENCE, {"build.nonrigid_icp.NonRigidIcp._fit_low_rank": no_deformation}),
    "Fine deformation": (CORRESPONDENCE, {"build.nonrigid_icp._FINE_SCHEDULE": ()}),
    "Two-way fine matches": (CORRESPONDENCE, {"build.nonrigid_icp._FINE_SCHEDULE": ONE_WAY}),
    "Mirror images in the prior": (["Sacrum"], {"build.correspondence.reflect_shapes": lambda shapes, *_: shapes}),
    "Local kernels": (PRIOR, {"build.gp_prior.GaussianProcessPrior": global_prior}),
    "Learnt modes": (PRIOR, {"build.gp_prior._pca_modes": lambda shapes, _: 0 * shapes[0, :, :, None]}),
    "Stretch, bend and twist": (PRIOR, {f"thresholds.{name}_SD": 0.0 for name in ("STRETCH", "BEND", "TWIST")}),
    "Fitted kernel weights": ((*PRIOR, "Sacrum", "Hip"), {"build.kernel_weights._RELAXATIONS": ()}),
}
FIT = {
    "Far points dropped": (["Far points"], {"fit.input_checks._are_near": lambda *_: slice(None)}),
    "Remote points first": (["Dense patch"], {"fit.input_checks._promote_remote_points": lambda *_: slice(None)}),
    "Landmark names": (["Named"], {"fit.input_checks._named_points": lambda *_: (None, None)}),
    "Many start rotations": (["Distal fifth"], {"pose.start_rotations.dense_rotations": lambda: np.eye(3)[None]}),
    "Good starts resized": ((*POSE, "Scale 0.8"), {"pose.search._add_other_sizes": lambda found, _: found}),
    "Trial fits": ((*POSE, "Close contests"), {"fit.hypotheses._MOST_TRIALS": 1}),
    "Scale search": (["Scale 0.6", "Scale 0.8"], {"fit.scale_search.cost_at_scale": lambda *_: np.inf}),
    "Further iterations": (["100 points", "Noisy"], {"fit.pipeline._regress_shape": lambda *given: given[2]}),
    "Outlier model": (["Outliers"], {"fit.noise_model.inlier_probabilities": lambda *given: np.ones_like(given[2])}),
    "Noise estimate": (["Noisy"], {"thresholds.NOISE_PSEUDOCOUNT": 1e9}),
    "Local scale": (["100 points", "Band, 100 points"], {"thresholds.LOCAL_SCALE_PSEUDOCOUNT": 1e9}),
    "Dense detail": (
        ["Whole mesh"],
        {"fit.pipeline.add_dense_detail": lambda _, probed, __, *fitted: (*fitted, np.ones(len(probed.points)))},
    ),
    "Band reaches rivals": (["Band, 20 points"], {"fit.pipeline._widen_band": lambda _, band, *__: band}),
}
STAGES = {
    stage: {f"anatomykit.shape_model.{name}": replacement for name, replacement in replacements.items()}
    for stage, (_, replacements) in (BUILD | FIT).items()
}


def switched_off_stage():
    for stage, replacements in STAGES.items():
        if all(pkgutil.resolve_name(name) is replacement for name, replacement in replacements.items()):
            return stage
    return None


def score_of(case):
    try:
        return case()
    except InputError:
        return np.inf


def measure():
    stage = switched_off_stage()
    chosen = CASES if stage is None else (BUILD | FIT)[stage][0]
    return {name: score_of(case) if name in chosen else np.nan for name, case in CASES.items()}
