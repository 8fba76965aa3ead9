"""Princeton's meshes, the shared bones in label maps, and the dental arches."""

import dataclasses

import numpy as np
import SimpleITK as sitk
from vtkmodules.vtkFiltersModeling import vtkLoopSubdivisionFilter

from anatomykit.files.polymeshes.polydata import from_polydata, to_polydata
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.scene.decimation import decimate_mesh
from benchmarks.speed.races import Race, Workload, regridded, run_command, voxel_count, written
from support import anatomy_cases, princeton
from support.shared import DATA

_ANATOMY = DATA / "anatomy-parts"


def _refined(mesh):
    """With ten times the faces."""
    subdivision = vtkLoopSubdivisionFilter(number_of_subdivisions=2)
    subdivision.SetInputData(to_polydata(PolyMesh.of_mesh(mesh)))
    subdivision.Update()
    return decimate_mesh(from_polydata(subdivision.GetOutput(), mesh.name).triangles()[0], 10 * len(mesh.vertices))


def split(folder, size):
    """Three meshes from the smallest third, or from the middle of the larger half."""
    meshes = sorted((princeton.read_shared(path).mesh for path in princeton.shared_paths()), key=lambda m: len(m.faces))
    meshes = meshes[24:33:4] if size else meshes[4:13:4]
    meshes, output = list(map(_refined, meshes)) if size == 2 else meshes, folder / "parts.seg"
    paths = [written(folder / f"{size}-{mesh.name}.ply", mesh) for mesh in meshes]
    description = f"{np.mean([len(mesh.faces) for mesh in meshes]):,.0f} faces"
    return description, [Race(("parts", path, "-o", output), (path, output)) for path in paths]


def split_labels(folder, size):
    """A hip's three bones as one label, in a field of view twice as wide and long. The last is 512 x 512 x 900."""
    mask = sitk.ReadImage(_ANATOMY / "touching_hip_z001.nrrd") > 0
    margins = [side // 2 for side in mask.GetSize()]
    soft = sitk.SmoothingRecursiveGaussian(sitk.ConstantPad(mask, margins, margins) * 200, mask.GetSpacing()[0] / 2)
    labels = (
        regridded(sitk.Cast(soft + 1, sitk.sitkUInt8), ((160, 160, 225), (256, 256, 360), (512, 512, 900))[size]) > 100
    )
    race = Race(("parts", written(folder / f"{size}.nrrd", labels), "-o", folder / "parts.nrrd"))
    return voxel_count([labels]), [race]


def _arch(path, folder, is_refined=False):
    case = anatomy_cases.read_case(path)
    if is_refined:
        return written(folder / f"{case.name}-refined.ply", _refined(case.mesh))
    return written(
        folder / f"{case.name}.vtp", dataclasses.replace(PolyMesh.of_mesh(case.mesh), face_data={"Label": case.truth})
    )


def _learning(folder, count):
    arches = [_arch(path, folder) for path in sorted(_ANATOMY.glob("arch_lower_*"))[:count]]
    return "parts", "train", *arches, "-o", folder / "learnt.npz"


def learn(folder, size):
    """There are too few arches for a third size."""
    count = (4, 10, None)[size]
    return f"{count} arches", [Race(_learning(folder, count))] if count else []


def split_like(folder, size):
    if size == 0:
        return "", []
    if not (folder / "learnt.npz").exists():
        run_command(*_learning(folder, 10))
    arch = _arch(sorted(_ANATOMY.glob("arch_lower_*"))[-1], folder, is_refined=size == 2)
    race = Race(("parts", arch, "--like", folder / "learnt.npz", "-o", folder / "parts.seg"))
    return f"{10 ** (3 + size):,} faces", [race]


WORKLOADS = {
    "parts": Workload(split, ("parts", "shape_diameter")),
    "parts-labels": Workload(split_labels),
    "parts-train": Workload(learn),
    "parts-like": Workload(split_like),
}
