"""A shape model's training subjects, as files for other software."""

from pathlib import Path

from anatomykit.compute.progress import Progress
from anatomykit.files.outputs import check_output_folder
from anatomykit.files.polymeshes import write_polymesh
from anatomykit.files.tables import write_table
from anatomykit.geometry.polymesh import LABEL, PolyMesh
from anatomykit.shape_model.evaluation import subject_table
from anatomykit.shape_model.model import ShapeModel


def write_subjects(model: ShapeModel, table: Path, folder: Path, progress: Progress) -> None:
    """The meshes are aligned with the mean, and numbered as the table's rows are."""
    check_output_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(table, subject_table(model))
    write_polymesh(folder / "mean.ply", PolyMesh.of_mesh(model.mean))
    if len(model.landmarks.names):
        named = PolyMesh(model.landmarks.points, point_data={LABEL: model.landmarks.names})
        write_polymesh(folder / "mean_landmarks.mrk.json", named)
    for number, scores in enumerate(model.scores):
        progress("Writing the subjects", number / len(model.scores))
        write_polymesh(folder / f"subject_{number + 1:03}.ply", PolyMesh.of_mesh(model.instance(scores)))
