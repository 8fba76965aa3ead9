"""The settings of a registration."""

from dataclasses import dataclass

from anatomykit.settings import JobSettings, setting


@dataclass(frozen=True, kw_only=True)
class RegistrationSettings(JobSettings):
    start: str = setting(
        "kmeans",
        "Start from the images' centroids and k-means tilts, or from where they lie now, which is plain ICP.",
        label="Start from", choices=("kmeans", "current"), advanced=False,
    )  # fmt: skip
    edge_threshold: float = setting(
        0.25, "The weakest gradient that is an edge, as a share of the anatomy's strong gradients.", low=0.01, high=0.95
    )
    edge_points: int = setting(4000, "The most edge points of the moving image that ICP uses.", low=50)
    iterations: int = setting(100, "The most ICP iterations in the final fit.", low=1)
