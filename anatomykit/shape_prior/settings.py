"""The settings for training a prior and for segmenting with one."""

from dataclasses import dataclass

from anatomykit.settings import JobSettings, setting


@dataclass(frozen=True, kw_only=True)
class TrainSettings(JobSettings):
    label: int | None = setting(None, "The organ's value in label maps that hold several.", advanced=False)
    effort: float = setting(
        1.0, "How long the organ's look is learnt from the images, as a multiple of the usual.", low=0.05, high=10
    )


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(JobSettings):
    prior_weight: float | None = setting(
        None, "How firmly the contour is held to a likely shape. Training chooses it; the published method uses 0.8.",
        low=0, high=10, advanced=False,
    )  # fmt: skip
    kernel: str = setting(
        "gaussian", "The kernel of the shape model. linear is ordinary PCA, and none leaves the region term alone.",
        choices=("gaussian", "polynomial", "linear", "none"),
    )  # fmt: skip
    kernel_width: float | None = setting(
        None, "Narrow keeps to single training shapes, and wide blends them. Training chooses it; published uses 2.",
        unit="neighbour distances", low=0.25, high=100,
    )  # fmt: skip
    smoothness: float = setting(
        0.02, "The weight of the contour's length or area. More also shrinks it.", low=0, high=1
    )
    rounds: int = setting(32, "The most times that the published method renews the likely shape.", low=1, high=1000)
