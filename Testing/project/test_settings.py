import re
from dataclasses import dataclass

import numpy as np
import pytest

from anatomykit.errors import InputError
from anatomykit.report import Report
from anatomykit.settings import JobSettings, setting


@dataclass(frozen=True, kw_only=True)
class Example(JobSettings):
    share: float = setting(0.5, "A share.", low=0, high=1)
    parts: int | None = setting(None, "A count.", low=1)
    colour: bool = setting(True, "A switch.")


def test_numbers_of_any_kind_become_plain():
    settings = Example.of({"share": 1, "parts": np.int64(3)})
    assert (type(settings.share), type(settings.parts)) == (float, int)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"share": 1.5}, "share must be a number from 0 to 1, not 1.5"),
        ({"share": float("nan")}, "share must be a number from 0 to 1, not nan"),
        ({"share": None}, "not None"),
        ({"parts": 2.5}, "parts must be a whole number from 1, not 2.5"),
        ({"parts": True}, "not True"),
        ({"colour": "no"}, "colour must be true or false"),
        ({"method": "paper"}, "method must be one of default, published"),
        ({"color": False}, "no setting called color; the settings are method, device, share, parts, colour"),
    ],
)
def test_a_bad_setting_is_refused_with_what_is_allowed(values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Example.of(values)


def test_figures_read_as_words_with_units():
    report = Report(figures={"rms_error_mm": 0.12345, "shift_mm": [1.0, -2.5], "removed": {"far_percent": 1234.6}})
    assert report.readable() == [
        ("RMS error", "0.123 mm"),
        ("Shift", "1, -2.5 mm"),
        ("Removed", "Far: 1235%"),
        ("Device", "CPU"),
    ]


def test_a_missing_figure_has_no_unit_and_a_large_one_no_exponent():
    rows = Report(figures={"gap_mm": None, "residuals_mm": [], "volume_ml": 999.7}).readable()
    assert rows[:3] == [("Gap", "none"), ("Residuals", "none"), ("Volume", "1000 ml")]
