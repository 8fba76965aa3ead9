"""Open3D's two usual ways to clean a cloud."""

import numpy as np
import open3d


def statistical_filter(scan, output):
    cloud = open3d.io.read_point_cloud(str(scan))
    kept, rows = cloud.remove_statistical_outlier(nb_neighbors=20, std_ratio=2.0)
    open3d.io.write_point_cloud(str(output), kept)
    return rows


def largest_dbscan_cluster(scan, output):
    """Points are joined within four times the median distance to the nearest neighbour."""
    cloud = open3d.io.read_point_cloud(str(scan))
    labels = np.asarray(cloud.cluster_dbscan(4 * np.median(cloud.compute_nearest_neighbor_distance()), min_points=5))
    rows = np.flatnonzero(labels == np.bincount(labels[labels >= 0], minlength=1).argmax())
    open3d.io.write_point_cloud(str(output), cloud.select_by_index(rows))
    return rows
