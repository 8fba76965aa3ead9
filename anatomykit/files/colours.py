"""Colours as files store them, to the bytes that a PolyMesh holds."""

import numpy as np

from anatomykit.compute.arrays import Array


def colour_array(values: Array) -> dict[str, Array]:
    """(n, 3) or (n, 4) values as a uint8 "RGB" or "RGBA". Floats may run to 1 or 255, and any type to 65535."""
    if values.dtype != np.uint8:
        fractions = values.dtype.kind == "f"
        values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
        for channels in (values[:, :3], values[:, 3:]):
            brightest = channels.max(initial=0)
            channels *= 255 if fractions and brightest <= 1 else 1 / 257 if brightest >= 256 else 1
        values = np.rint(values).clip(0, 255).astype(np.uint8)
    return {"RGB" if values.shape[1] == 3 else "RGBA": values}
