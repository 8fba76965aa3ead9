"""The whole cleaning job on values, for callers that have no scene."""

from anatomykit.cleaning.decide import Cleaning, decide
from anatomykit.cleaning.examine import examine
from anatomykit.cleaning.guidance import Guidance
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.compute.arrays import Array, download, host_stage
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.geometry.cloud import PointCloud


def clean(cloud: PointCloud, links: Array, settings: CleanSettings, progress: Progress = SILENT) -> Cleaning:
    """Find a scan's outliers. The arguments are those of `examine`."""
    examination = examine(cloud, links, settings, progress)
    with host_stage("deciding"):
        points, examination = download((cloud.points, examination))
        return decide(points, examination, Guidance(), settings)
