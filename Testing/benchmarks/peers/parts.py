"""CGAL's segmentation by shape diameter, with its default settings."""

import cgal_pybind
import numpy as np

from anatomykit.files.polymeshes import read_polymesh


def shape_diameter_labels(mesh):
    welded, polyhedron = mesh.welded(), cgal_pybind.Polyhedron()
    polyhedron.build(welded.vertices.astype(np.float64), welded.faces.astype(np.uint64))
    return np.asarray(polyhedron.segmentation()[1])


def shape_diameter(mesh, output):
    np.savetxt(output, shape_diameter_labels(read_polymesh(mesh)[0].triangles()[0]), "%d")
