"""What the cleaning job can be told."""

from dataclasses import dataclass

from anatomykit.settings import JobSettings, setting


@dataclass(frozen=True, kw_only=True)
class CleanSettings(JobSettings):
    use_colour: bool = setting(
        True, "Also remove attached points that have the colour of the detached outliers.", advanced=False
    )
    cell_size: float = setting(
        0.75,
        "The side of the grid cells that join points into clusters. Smaller cells remove more.",
        unit="neighbourhood radii", low=0.1, high=100, advanced=False,
    )  # fmt: skip
    match_share: float = setting(
        0.25, "A cluster is true surface when over this share of its boundary faces the body's boundary.", low=0, high=1
    )
    colour_share: float = setting(
        0.3, "A colour is removed whole when over this share of its points are already outliers.", low=0, high=1
    )
