"""What the cleaning job can be told."""

from dataclasses import dataclass, replace

from anatomykit.settings import JobSettings, setting

#: The settings that only choose among an examination's findings, so that changing one takes a moment.
QUICK_SETTINGS = ("strength", "use_colour", "largest_only", "crop_to_roi", "mark_radius")


@dataclass(frozen=True, kw_only=True)
class CleanSettings(JobSettings):
    strength: float = setting(
        1.0, "How readily doubtful points are removed: 0 keeps them all, and 2 risks true surface.",
        low=0, high=2, advanced=False,
    )  # fmt: skip
    use_colour: bool = setting(True, "Also remove attached points that have the backdrop's colour.", advanced=False)
    largest_only: bool = setting(
        False, "Keep only the body with the most points.", label="Largest body only", advanced=False
    )
    crop_to_roi: bool = setting(
        False, "Cut at the ROI's faces, for a turntable that touches the specimen.", label="Crop to ROI"
    )
    mark_radius: float | None = setting(
        None, "How far a mark reaches on the main surface. Automatic is 2% of the specimen's size.", unit="mm", low=0
    )
    cell_size: float = setting(
        0.75, "Published method: the side of the cells that join points into clusters.",
        unit="neighbourhood radii", low=0.1, high=100,
    )  # fmt: skip
    match_share: float = setting(
        0.25, "Published method: a cluster is true if over this share of its boundary faces the body's.", low=0, high=1
    )
    colour_share: float = setting(
        0.3, "Published method: a colour goes if over this share of its points are already outliers.", low=0, high=1
    )

    def examines_like(self, other: "CleanSettings") -> bool:
        return replace(other, **{name: getattr(self, name) for name in QUICK_SETTINGS}) == self
