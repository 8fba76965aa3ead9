"""What a Widget adds to its form: buttons, sliders, settings that act at once, and live mode."""

import inspect

import numpy as np
import pytest
import slicer

from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.scene.models import add_model, drawable
from anatomykit.scene.transforms import add_transform


@pytest.fixture
def live(toy):
    toy.click("loadExample")
    toy.set("shift.Live", True)
    assert len(toy.widget.calls) == 1 and toy.result("shift") is not None
    toy.widget.calls.clear()
    return toy


def seen(shell, toy):
    """The points that live mode has been run on since the last look."""
    shell.settle()
    calls, toy.widget.calls = toy.widget.calls, []
    return [points for _, points in calls]


def test_a_button_and_a_slider_wait_for_a_result(toy):
    toy.click("loadExample")
    assert not toy.can_use("shift.Fade") and not toy.can_use("shift.Rename_result")
    toy.click("shift.apply")
    toy.click("shift.Rename_result")
    toy.set("shift.Fade", 0.3)
    node = toy.result("shift").node
    assert node.GetName() == "Final" and node.GetDisplayNode().GetOpacity() == pytest.approx(0.7)


def test_of_a_sliders_moves_during_a_run_only_the_last_is_acted_on(toy):
    toy.click("loadExample")
    toy.click("shift.apply")
    toy.click("shift.apply", meanwhile=lambda: [toy.set("shift.Fade", value) for value in (0.1, 0.2, 0.6)])
    assert toy.widget.calls == [("fade", 0.6)]


def test_a_followed_setting_acts_only_while_there_is_a_result(toy):
    toy.click("loadExample")
    toy.set("shift.axis", "y")
    toy.click("shift.apply")
    toy.set("shift.distance", 8)
    toy.set("shift.axis", "z")
    slicer.mrmlScene.Clear(False)
    toy.set("shift.axis", "y")
    assert toy.widget.calls == [("axis", "z")]


def test_live_mode_follows_a_script_that_adds_moves_and_removes_points(shell, live):
    markups = live.get("shift.shape")
    for index in range(3):
        markups.AddControlPoint([index, 9, 9])
    assert [len(points) for points in seen(shell, live)] == [7]
    markups.SetNthControlPointPosition(0, 1, 2, 3)
    assert [points[0].tolist() for points in seen(shell, live)] == [[1, 2, 3]]
    markups.RemoveNthControlPoint(0)
    assert [len(points) for points in seen(shell, live)] == [6]
    slicer.util.updateMarkupsControlPointsFromArray(markups, np.eye(3))
    assert [points.tolist() for points in seen(shell, live)] == [np.eye(3).tolist()]


def test_live_mode_follows_a_trackers_transform_and_a_growing_model(shell, live):
    tracker, matrix = add_transform(slicer.mrmlScene, np.eye(4), "Tracker"), np.eye(4)
    live.get("shift.shape").SetAndObserveTransformNodeID(tracker.GetID())
    matrix[:3, 3] = 7
    slicer.util.updateTransformMatrixFromArray(tracker, matrix)
    assert [points[0].tolist() for points in seen(shell, live)] == [[7, 7, 7]]
    live.set("shift.shape", collected := add_model(slicer.mrmlScene, PolyMesh(np.eye(3)), "Collected"))
    collected.SetAndObservePolyData(drawable(PolyMesh(np.ones((5, 3)))))
    assert [len(points) for points in seen(shell, live)] == [5]


def test_live_mode_ignores_labels_the_point_under_the_mouse_and_other_lists(shell, live):
    markups = live.get("shift.shape")
    markups.SetNthControlPointLabel(0, "Head")
    index = markups.AddControlPoint([5, 5, 5])
    markups.SetNthControlPointPosition(index, 5, 5, 5, markups.PositionPreview)
    assert seen(shell, live) == []
    live.click("loadExample")
    markups.AddControlPoint([1, 1, 1])
    live.set("shift.Live", False)
    live.get("shift.shape").AddControlPoint([1, 1, 1])
    assert seen(shell, live) == []


def test_points_that_never_stop_moving_do_not_nest_the_runs(shell, live):
    markups, form, depths = live.get("shift.shape"), live.widget.panel.forms["shift"], []

    def move_during_the_run():
        depths.append(len(inspect.stack(0)))
        if len(depths) < 6:
            markups.SetNthControlPointPosition(0, len(depths), 0, 0)
            slicer.app.processEvents()

    form.add_live_mode("Stream", "", "shape", move_during_the_run)
    shell.settle()
    live.set("shift.Stream", True)
    for _ in range(6):
        shell.settle()
    assert len(depths) == 6 and max(depths) < min(depths) + 8


def test_cancel_drops_the_points_that_were_waiting(shell, live):
    markups = live.get("shift.shape")

    def move_and_cancel():
        markups.AddControlPoint([2, 2, 2])
        shell.settle()
        live.click("shift.cancel")

    with live.holding_the_job(move_and_cancel):
        markups.AddControlPoint([1, 1, 1])
        shell.settle()
    assert [len(points) for points in seen(shell, live)] == [5] and live.message("shift") == "Cancelled."
