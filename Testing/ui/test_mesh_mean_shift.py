import numpy as np
import slicer

from anatomykit.geometry.polymesh import LABEL, PolyMesh
from anatomykit.scene.markups import add_markups
from anatomykit.scene.nodes import nodes_of_class


def shown_models():
    return [
        node.GetName() for node in nodes_of_class(slicer.mrmlScene, "vtkMRMLModelNode") if node.GetDisplayVisibility()
    ]


def test_the_slider_starts_from_the_count_found_and_changes_the_result_in_place(shell):
    panel = shell.open("MeshMeanShift")
    panel.click("loadExample")
    assert not panel.can_use("split.Make_models")
    panel.click("split.apply")
    first = panel.result("split")
    panel.set("split.parts.automatic", False)
    assert (panel.get("split.parts"), panel.figures("split")["Parts"]) == (7, "7")

    panel.set("split.parts", 2)
    assert panel.figures("split")["Parts"] == "2"
    assert panel.result("split").model is first.model
    assert first.table.GetNumberOfRows() == 2
    view = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableViewNode")
    panel.click("split.Show_table")
    assert view.GetTableNode() is first.table

    panel.click("split.Make_models")
    assert shown_models() == ["Hand Part 0", "Hand Part 1"]
    panel.set("split.parts.automatic", True)
    assert shown_models() == ["Hand parts"]
    assert np.array_equal(panel.result("split").labels, first.labels)


def test_seeds_name_the_segments_and_too_low_a_count_keeps_the_result(shell):
    panel = shell.open("MeshMeanShift")
    panel.click("loadExample")
    seeds = PolyMesh(np.array([[0.0, 12, 60], [0, 18, -60]]), point_data={LABEL: np.array(["Hand", "Forearm"])})
    panel.set("split.seeds", add_markups(slicer.mrmlScene, seeds, "Seeds"))
    panel.click("split.apply")
    panel.set("split.parts.automatic", False)
    panel.set("split.parts", 1)
    assert panel.message("split") == "2 seeds need as many parts, not 1."

    panel.click("split.Make_segments")
    (node,) = nodes_of_class(slicer.mrmlScene, "vtkMRMLSegmentationNode")
    assert [node.GetSegmentation().GetNthSegment(index).GetName() for index in (0, 1)] == ["Hand", "Forearm"]
