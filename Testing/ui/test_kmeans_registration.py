import numpy as np
import slicer

from anatomykit.phantoms.head import head_slice, target_error
from anatomykit.scene.transforms import matrix_to_world, to_vtk_matrix
from anatomykit.scene.volumes import add_volume, read_image
from support.scenes import rigid_matrix

TURN = rigid_matrix((0, 0, 120), (9, 5, 0))


def test_a_slice_is_placed_by_hand_refined_and_resampled(shell):
    panel, scene = shell.open("KMeansRegistration"), slicer.mrmlScene
    buttons = [f"register.{text}" for text in ("Place_by_hand", "Refine_from_here", "Resample")]
    assert not any(map(panel.can_use, buttons))
    fixed, moving = add_volume(scene, head_slice("T1", 2.0), "MR"), add_volume(scene, head_slice("T2", 2.0, TURN), "T2")
    panel.set("register.fixed", fixed)
    panel.set("register.moving", moving)

    panel.click("register.Place_by_hand")
    handles = moving.GetParentTransformNode()
    assert handles.GetDisplayNode().GetEditorVisibility()
    handles.SetMatrixTransformToParent(to_vtk_matrix(rigid_matrix((0, 0, 8), (5, 0, 0)) @ np.linalg.inv(TURN)))
    panel.click("register.Refine_from_here")
    assert target_error(matrix_to_world(moving) @ TURN) < 0.5
    assert panel.result("register").figures["rotation_degrees"] < 9
    assert not handles.GetDisplayNode().GetEditorVisibility()

    panel.click("register.Resample")
    resampled = scene.GetFirstNodeByName("T2 on MR")
    assert read_image(resampled).same_grid(read_image(fixed))
    assert scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode").GetForegroundVolumeID() == resampled.GetID()
