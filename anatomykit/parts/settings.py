"""What a split can be told. Lengths are shares of the root of the surface's area, so they suit any size and unit."""

from dataclasses import dataclass

from anatomykit.settings import JobSettings, setting


@dataclass(frozen=True, kw_only=True)
class SplitSettings(JobSettings):
    parts: int | None = setting(
        None, "How many parts to make. Automatic gives one to the body and one to each tip, or one to each seed.",
        low=1, high=200, advanced=False,
    )  # fmt: skip
    form: str = setting(
        "auto", "Grow the parts all at once from the tips, or one after another. auto is serial when seeds are placed.",
        choices=("auto", "parallel", "serial"),
    )  # fmt: skip
    ball_radius: float = setting(
        0.03, "The radius h of the moving ball, as a share of the root of the area.", low=0.01, high=1
    )
    curvature_tolerance: float = setting(
        0.5, "How far a curvature may differ from the ball centre's (delta), in standard deviations.", low=0
    )
    mean_curvature_weight: float = setting(
        0.5, "The weight alpha of mean curvature; the rest goes to Gaussian curvature.", low=0, high=1
    )
    tip_rings: int = setting(8, "A tip sticks out farther than this many rings of patches around it.", low=1, high=20)
    cut_band: float = setting(
        0.15, "How far the minimum cut may move a boundary, as a share of the root of the area.", low=0, high=0.5
    )
