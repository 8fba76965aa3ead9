"""Small priors trained on the organ phantoms, made once in a test run."""

import functools

from anatomykit.compute.progress import SILENT
from anatomykit.phantoms.organ import organ_scan
from anatomykit.shape_prior.segmentation import segment
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings
from anatomykit.shape_prior.training import train

SPACING = {2: 1.5, 3: 4.0}


@functools.cache
def scan(seed, dimension):
    return organ_scan(seed, dimension, SPACING[dimension])


def training_masks(dimension, count=8):
    return [scan(seed, dimension).truth for seed in range(count)]


def trained(masks, images=None):
    return train(masks, images, TrainSettings(), SILENT)


@functools.cache
def organ_prior(dimension):
    return trained(training_masks(dimension)).prior


def segmented(image, dimension, init=None, **settings):
    return segment(organ_prior(dimension), image, init, SegmentSettings(**settings), SILENT)
