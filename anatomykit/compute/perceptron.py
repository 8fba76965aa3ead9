"""The passes through a multilayer perceptron of rectified units.

A layer is (inputs + 1, outputs), with the biases in its last row. Both passes also take stacks of them.
"""

from collections.abc import Sequence

from anatomykit.compute.arrays import Array, namespace


def activations(layers: Sequence[Array], rows: Array) -> list[Array]:
    """What enters each layer, and then what leaves the last, which is not rectified."""
    xp, values = namespace(rows), [rows]
    for layer in layers:
        values.append(values[-1] @ layer[..., :-1, :])
        values[-1] += layer[..., -1:, :]
        if layer is not layers[-1]:
            xp.maximum(values[-1], 0, out=values[-1])
    return values


def gradients(layers: Sequence[Array], inputs: Sequence[Array], errors: Array) -> list[Array]:
    """A loss's slope along each layer, from what entered the layers and its slope along the outputs."""
    xp, slopes = namespace(errors), []
    for layer, entered in zip(layers[::-1], inputs[::-1], strict=True):
        biases = xp.ones((1, errors.shape[-2]), errors.dtype) @ errors
        slopes.append(xp.concatenate([entered.swapaxes(-1, -2) @ errors, biases], axis=-2))
        if layer is not layers[0]:
            errors = errors @ layer[..., :-1, :].swapaxes(-1, -2)
            errors *= entered > 0
    return slopes[::-1]
