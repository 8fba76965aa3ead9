"""The settings for training a prior and for segmenting with one."""

from dataclasses import dataclass

from anatomykit.settings import JobSettings, setting


@dataclass(frozen=True, kw_only=True)
class TrainSettings(JobSettings):
    label: int | None = setting(None, "The organ's value in label maps that hold several.", advanced=False)


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(JobSettings):
    prior_weight: float = setting(
        0.8, "How firmly the contour is held to a likely shape. Raise it for a noisy or partly hidden organ.",
        low=0, high=10, advanced=False,
    )  # fmt: skip
    kernel: str = setting(
        "gaussian", "The kernel of the shape model. linear is ordinary PCA, and none is plain Chan-Vese.",
        choices=("gaussian", "polynomial", "linear", "none"),
    )  # fmt: skip
    kernel_width: float = setting(
        2.0, "A narrow kernel keeps the contour near single training shapes, and a wide one blends them.",
        unit="neighbour distances", low=0.25, high=100,
    )  # fmt: skip
    smoothness: float = setting(
        0.02, "The weight of the contour's length or area. More also shrinks it.", low=0, high=1
    )
    rounds: int = setting(32, "The most times that the likely shape and its pose are renewed.", low=1, high=1000)
