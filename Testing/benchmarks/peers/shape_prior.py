"""Two usual ways to segment from labelled examples: Chan-Vese from the mean shape, and elastix with ten atlases."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

ATLASES = 10


def chan_vese(labels, image, output, label=1, init=None):
    """scikit-image's morphological Chan-Vese, from `init` or else from the mean shape in its usual place."""
    from skimage.segmentation import morphological_chan_vese

    scan = sitk.ReadImage(str(image), sitk.sitkFloat32)
    if init is None:
        masks = [sitk.ReadImage(str(path)) == label for path in labels]
        place = _middle(scan) + np.mean([_centroid(mask) - _middle(mask) for mask in masks], axis=0)
        shifts = (sitk.TranslationTransform(scan.GetDimension(), _centroid(mask) - place) for mask in masks)
        moved = [sitk.Resample(mask, scan, shift) for mask, shift in zip(masks, shifts, strict=True)]
        start = np.mean([sitk.GetArrayFromImage(mask) for mask in moved], axis=0) > 0.5
    else:
        start = sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(str(init)), scan)) > 0
    steps = 15 if init is None else 30
    _write(morphological_chan_vese(sitk.GetArrayFromImage(scan), steps, start, smoothing=1), scan, output)


def elastix_atlases(labels, images, image, output, label=1):
    """Each atlas is registered affinely and then by B-splines, and votes by how well its greys match locally."""
    import itk

    fixed, parameters = itk.imread(str(image), itk.F), itk.ParameterObject.New()
    for kind in ("affine", "bspline"):
        stage = parameters.GetDefaultParameterMap(kind)
        stage["AutomaticTransformInitialization"] = ["true"]
        parameters.AddParameterMap(stage)
    grey, votes, weights = _standard(itk.array_from_image(fixed)), 0, 1e-12
    for label_path, image_path in list(zip(labels, images, strict=True))[:ATLASES]:
        moved, transform = itk.elastix_registration_method(fixed, itk.imread(str(image_path), itk.F), parameters)
        transform.SetParameter("FinalBSplineInterpolationOrder", "0")
        mask = itk.array_from_image(itk.transformix_filter(itk.imread(str(label_path), itk.F), transform)) == label
        weight = (ndimage.gaussian_filter((_standard(itk.array_from_image(moved)) - grey) ** 2, 2) + 0.01) ** -2
        votes, weights = votes + weight * mask, weights + weight
    _write(votes / weights > 0.5, sitk.ReadImage(str(image)), output)


elastix_atlases.warm_up = lambda labels, images, *others: elastix_atlases(labels[:1], images[:1], *others)


def _standard(values):
    return (values - values.mean()) / values.std()


def _middle(image):
    return np.array(image.TransformContinuousIndexToPhysicalPoint([(side - 1) / 2 for side in image.GetSize()]))


def _centroid(mask):
    return np.array(
        mask.TransformContinuousIndexToPhysicalPoint(ndimage.center_of_mass(sitk.GetArrayFromImage(mask))[::-1])
    )


def _write(mask, like, output):
    saved = sitk.GetImageFromArray(mask.astype(np.uint8))
    saved.CopyInformation(like)
    sitk.WriteImage(saved, str(output))
