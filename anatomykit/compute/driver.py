"""This machine's NVIDIA driver, and the CuPy that suits it."""

import ctypes
import sys

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
_OLDEST_CARD_FOR_CUDA_13 = (7, 5)


def nvidia_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def cupy_requirement() -> str | None:
    """What to ask pip for, CUDA's libraries included; None without a card and a driver for CUDA 12 or later."""
    if (driver := nvidia_driver()) is None:
        return None
    version, card, major, minor = (ctypes.c_int() for _ in range(4))
    if (
        driver.cuInit(0)
        or driver.cuDriverGetVersion(ctypes.pointer(version))
        or driver.cuDeviceGet(ctypes.pointer(card), 0)
        or driver.cuDeviceGetAttribute(ctypes.pointer(major), _CAPABILITY_MAJOR, card)
        or driver.cuDeviceGetAttribute(ctypes.pointer(minor), _CAPABILITY_MINOR, card)
        or version.value < 12000
    ):
        return None
    takes_13 = version.value >= 13000 and (major.value, minor.value) >= _OLDEST_CARD_FOR_CUDA_13
    return f"cupy-cuda{13 if takes_13 else 12}x[ctk]>=14"
