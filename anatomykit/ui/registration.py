"""The panel of K-Means Registration."""

from typing import Any

from anatomykit.registration.settings import RegistrationSettings
from anatomykit.scene.examples import Shot
from anatomykit.ui.jobs import VOLUMES, Input, Job
from anatomykit.ui.panel import Panel

_REGISTER = Job(
    verb="register",
    title="Register",
    inputs=(
        Input("fixed", "Fixed", "What stays put.", VOLUMES),
        Input("moving", "Moving", "What is laid on it.", VOLUMES),
    ),
    settings=RegistrationSettings,
    shot=lambda _, inputs: Shot(background=inputs["fixed"], foreground=inputs["moving"]),
)


def registration_panel(layout: Any, logic: Any) -> Panel:
    return Panel(layout, logic, [_REGISTER])
