import io

import numpy as np
import pytest

from anatomykit.errors import InputError
from anatomykit.geometry import archive
from anatomykit.geometry.archive import Archive

MODEL = Archive("shape model", 2, {"modes": np.eye(30, dtype=np.float32), "noise": np.array([np.nan])}, "patient 17")


def saved(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def test_an_archive_is_a_plain_npz_without_its_name():
    content = MODEL.to_bytes()
    back = Archive.from_bytes(content, "model.npz")
    assert (back.kind, back.version, back.to_bytes()) == ("shape model", 2, content)
    np.testing.assert_array_equal(np.load(io.BytesIO(content))["modes"], MODEL["modes"], strict=True)
    assert b"patient" not in content
    assert "patient".encode("utf-32-le") not in content


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"ply\n",
        MODEL.to_bytes()[:-30],
        MODEL.to_bytes()[:900] + b"\xff" + MODEL.to_bytes()[901:],
        saved(points=np.eye(3)),
        saved(kind="prior", format_version=1, frame="RAS", modes=np.array([{}])),
        saved(kind="prior", format_version="one", frame="RAS"),
        saved(kind="prior", format_version=1, frame="LPS"),
    ],
    ids=["empty", "text", "cut short", "a changed byte", "other arrays", "a pickle", "no version", "another frame"],
)
def test_anything_else_is_refused_by_name(content):
    with pytest.raises(InputError, match=r"model\.npz: it is not an AnatomyKit model or prior"):
        Archive.from_bytes(content, "model.npz")


def test_an_archive_too_large_to_unpack_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over"):
        Archive.from_bytes(MODEL.to_bytes(), "model.npz")


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: MODEL["mean"], "has no mean"),
        (lambda: MODEL["noise"], "not all finite"),
        (lambda: MODEL.require("prior", 2), "a prior is needed"),
        (lambda: MODEL.require("shape model", 1), "upgrade"),
    ],
)
def test_a_damaged_wrong_or_newer_archive_says_which(use, cause):
    with pytest.raises(InputError, match=cause):
        use()
