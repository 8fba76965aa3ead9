"""Which visit is a subject's baseline. Alphabetical order never decides: `post` would come before `pre`."""

import re
from collections.abc import Collection, Mapping

from anatomykit.batch.patterns import folded
from anatomykit.batch.settings import EARLIEST
from anatomykit.errors import InputError

_NUMBER = re.compile(r"([0-9]+)")
#: A longer number may be a date with the day first.
_ONE_NUMBER = re.compile(r"(\D*)([0-9]{1,4})(\D*)")
_DATE = re.compile(r"(\D*)((?:19|20)[0-9]{2})[-_./]?(0[1-9]|1[0-2])[-_./]?([0-3][0-9])(\D*)")
_LISTED = 6


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `week4` before `week12`."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(_NUMBER.split(folded(name)))]


def baselines(visits: Mapping[str, Collection[str]], chosen: str | None) -> dict[str, str] | None:
    """From each subject's folded visits, the baseline that each should have. None if the names do not tell."""
    names = {visit for own in visits.values() for visit in own if visit}
    chosen = None if chosen is None else folded(chosen)
    if (chosen or "baseline") in names:
        return dict.fromkeys(visits, chosen or "baseline")
    dates, numbers = _times(names, _DATE), _times(names, _ONE_NUMBER)
    if (times := dates or numbers) and (chosen == EARLIEST or (chosen is None and dates)):
        return {
            subject: min(names.intersection(own) or names, key=times.__getitem__) for subject, own in visits.items()
        }
    if chosen is not None:
        cause = "the visits' names do not put them in order" if chosen == EARLIEST else f"no visit is called {chosen}"
        raise InputError(f"{cause}; give one of them as the baseline ({listed(names) or 'there are none'})")
    return dict.fromkeys(visits, min(names, key=numbers.__getitem__)) if numbers else None


def listed(names: Collection[str]) -> str:
    ordered = sorted(names, key=natural_order)
    return ", ".join(ordered[:_LISTED]) + (", ..." if len(ordered) > _LISTED else "")


def _times(names: set[str], form: re.Pattern[str]) -> dict[str, tuple[int, ...]]:
    """Each name's place in time, if all have this form with the same words around it, and no two tie."""
    pieces = {name: found.groups() for name in names if (found := form.fullmatch(name))}
    times = {name: tuple(map(int, groups[1:-1])) for name, groups in pieces.items()}
    is_uniform = len({(groups[0], groups[-1]) for groups in pieces.values()}) == 1
    return times if is_uniform and len(set(times.values())) == len(names) else {}
