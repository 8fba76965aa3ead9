"""The peers of `anatomykit register`. Each reads two images and writes an ITK transform from fixed to moving points."""

from pathlib import Path

import SimpleITK as sitk


def simpleitk(fixed: Path, moving: Path, output: Path) -> None:
    """Mattes mutual information from the moments' start, over three levels."""
    images = [sitk.ReadImage(str(path), sitk.sitkFloat32) for path in (fixed, moving)]
    # Moments need masses, and Hounsfield units are negative.
    masses = [image - float(sitk.GetArrayViewFromImage(image).min()) for image in images]
    start = sitk.CenteredTransformInitializer(
        *masses, _euler(images[0].GetDimension()), sitk.CenteredTransformInitializerFilter.MOMENTS
    )
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.01 if images[0].GetDimension() == 3 else 0.25, seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 1e-2, 100, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    method.SetInitialTransform(start, inPlace=True)
    method.Execute(*images)
    sitk.WriteTransform(start, str(output))


def elastix(fixed: Path, moving: Path, output: Path) -> None:
    """The default rigid parameter map."""
    import itk

    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(parameters.GetDefaultParameterMap("rigid"))
    parameters.SetParameter("WriteResultImage", "false")
    images = [itk.imread(str(path), itk.F) for path in (fixed, moving)]
    found = itk.elastix_registration_method(*images, parameter_object=parameters)[1].GetParameterMap(0)
    transform = _euler(images[0].ndim)
    transform.SetCenter([float(value) for value in found["CenterOfRotationPoint"]])
    transform.SetParameters([float(value) for value in found["TransformParameters"]])
    sitk.WriteTransform(transform, str(output))


def ants_syn(fixed: Path, moving: Path, prefix: Path) -> None:
    """ANTs' default SyN, with its affine stage. It writes both warps."""
    import ants

    ants.registration(ants.image_read(str(fixed)), ants.image_read(str(moving)), "SyN", outprefix=str(prefix))


def _euler(dimension: int) -> sitk.Transform:
    return sitk.Euler2DTransform() if dimension == 2 else sitk.Euler3DTransform()
