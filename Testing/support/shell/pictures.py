"""A panel and a view of the scene, side by side."""

import functools

import slicer
from PySide6 import QtGui, QtWidgets

from anatomykit.scene.examples import Shot
from anatomykit.scene.offscreen import OffscreenViews
from anatomykit.scene.views import is_drawn_in_3d

_VIEW_SIDE = 560


def save_picture(window, path, view):
    width = max(window.minimumWidth(), window.minimumSizeHint().width())
    window.resize(width, max(_VIEW_SIDE, window.heightForWidth(width)))
    QtWidgets.QApplication.processEvents()
    parts = [window.grab().toImage(), *([_view_image(view)] if view else [])]
    picture = QtGui.QImage(sum(part.width() for part in parts), window.height(), QtGui.QImage.Format_RGB32)
    picture.fill(parts[-1].pixelColor(0, 0))
    with QtGui.QPainter(picture) as painter:
        painter.drawImage(0, 0, parts[0])
        for part in parts[1:]:
            painter.drawImage(window.width(), (window.height() - part.height()) // 2, part)
    assert picture.save(str(path)), f"{path} could not be written"


def _view_image(view):
    """What is visible in the scene, framed afresh."""
    scene = slicer.mrmlScene
    shown = tuple(node for node in scene.GetNodes() if is_drawn_in_3d(node) and node.GetDisplayVisibility())
    layers = scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    back, front = (
        id_ and scene.GetNodeByID(id_) for id_ in (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID())
    )
    shot = Shot(nodes=shown) if view == "3D" else Shot(nodes=shown, background=back or None, foreground=front or None)
    pixels = _views().picture(shot, "")
    return QtGui.QImage(pixels.data, _VIEW_SIDE, _VIEW_SIDE, 3 * _VIEW_SIDE, QtGui.QImage.Format_RGB888).copy()


@functools.cache
def _views():
    return OffscreenViews(slicer.mrmlScene, _VIEW_SIDE, _VIEW_SIDE)
