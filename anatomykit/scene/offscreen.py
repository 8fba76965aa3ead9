"""Slicer's own 3D and slice views, drawn with no window on slicer-core. VTK may crash where there is no OpenGL."""

from typing import Any

import numpy as np
import slicer
import vtkmodules.vtkRenderingFreeType  # noqa: F401  (registers the text renderer)
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkRenderingCore import (
    vtkActor2D,
    vtkImageMapper,
    vtkLightKit,
    vtkRenderer,
    vtkRenderWindow,
    vtkTextActor,
    vtkWindowToImageFilter,
)
from vtkmodules.vtkRenderingUI import vtkGenericRenderWindowInteractor

from anatomykit.compute.arrays import Array
from anatomykit.geometry.vectors import length
from anatomykit.scene.display import show_in_slices
from anatomykit.scene.examples import Shot
from anatomykit.scene.host import application_logic
from anatomykit.scene.nodes import Node, Scene
from anatomykit.scene.views import is_drawn_in_3d, world_bounds

_BACKGROUND = (0.11, 0.12, 0.15)
_MARGIN = 1.25


class OffscreenViews:
    """One 3D view and one axial slice view of a scene. Taking a picture changes what is visible in the scene."""

    def __init__(self, scene: Scene, width: int, height: int) -> None:
        self._scene, self._size, application = scene, (width, height), application_logic(scene)
        self._view_logic, self._slice_logic = slicer.vtkMRMLViewLogic(), slicer.vtkMRMLSliceLogic()
        for logic in self._view_logic, self._slice_logic:
            logic.SetMRMLApplicationLogic(application)
            logic.SetMRMLScene(scene)
        self._three_d = _Canvas(
            self._view_logic.AddViewNode("1"),
            slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(),
            ["Model{}", "Segmentations{}3D", "Markups{}", "ColorLegend{}"],
            self._size,
        )
        vtkLightKit().AddLightsToRenderer(self._three_d.renderer)
        self._slice = _Canvas(
            self._slice_logic.AddSliceNode("Red"),
            slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(),
            ["Segmentations{}2D"],
            self._size,
        )
        self._slice_logic.ResizeSliceNode(width, height)
        self._layers = vtkImageMapper()
        self._layers.SetColorWindow(255)
        self._layers.SetColorLevel(127.5)
        actor = vtkActor2D()
        actor.SetMapper(self._layers)
        actor.GetProperty().SetDisplayLocationToBackground()
        self._slice.renderer.AddViewProp(actor)

    def picture(self, shot: Shot, caption: str, framing: tuple[Node, ...] = ()) -> Array:
        """Rows of RGB pixels from the top. A 3D view is zoomed to hold `framing`, or else the shot's own nodes."""
        for node in filter(is_drawn_in_3d, self._scene.GetNodes()):
            node.SetDisplayVisibility(node in shot.nodes)
        if shot.background is None:
            if (bounds := world_bounds(framing or shot.nodes)) is not None:
                self._look_at(bounds)
            return self._three_d.pixels(caption)
        show_in_slices(shot.background, shot.foreground)
        self._slice_logic.GetSliceNode().SetOrientationToAxial()
        self._slice_logic.FitSliceToVolume(shot.background, *self._size)
        self._layers.SetInputConnection(self._slice_logic.GetImageDataConnection())
        return self._slice.pixels(caption)

    def _look_at(self, bounds: Array) -> None:
        camera, centre, sides = self._three_d.renderer.GetActiveCamera(), bounds.mean(axis=0), np.ptp(bounds, axis=0)
        camera.ParallelProjectionOn()
        camera.SetFocalPoint(centre)
        camera.SetPosition(centre + np.array([0, 2 * length(sides), 0]))
        camera.SetViewUp(0, 0, 1)
        camera.SetParallelScale(_MARGIN * max(sides[2], sides[0] * self._size[1] / self._size[0]) / 2)
        self._three_d.renderer.ResetCameraClippingRange()


class _Canvas:
    def __init__(self, view: Node, factory: Any, managers: list[str], size: tuple[int, int]) -> None:
        self.renderer, self._window, self._caption = vtkRenderer(), vtkRenderWindow(), vtkTextActor()
        self.renderer.SetBackground(_BACKGROUND)
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(size)
        self._window.AddRenderer(self.renderer)
        self._interactor = vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        factory.SetMRMLApplicationLogic(application_logic(view.GetScene()))
        for manager in managers:
            factory.RegisterDisplayableManager("vtkMRML" + manager.format("DisplayableManager"))
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self.renderer)
        self._managers.SetMRMLDisplayableNode(view)
        self._caption.SetPosition(8, size[1] - 6)
        self._caption.GetTextProperty().SetVerticalJustificationToTop()
        self._caption.GetTextProperty().SetFontSize(15)
        self.renderer.AddViewProp(self._caption)

    def pixels(self, caption: str) -> Array:
        self._caption.SetInput(caption)
        self._window.Render()
        capture = vtkWindowToImageFilter()
        capture.SetInput(self._window)
        capture.ReadFrontBufferOff()
        capture.Update()
        width, height = self._window.GetSize()
        return vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1].copy()


def has_opengl() -> bool:
    """Whether a window can be drawn. `SupportsOpenGL` says yes even where no library was found."""
    window = vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.Render()
    return bool(window.GetInitialized())
