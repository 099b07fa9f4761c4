"""Loads or compiles the loops that work on planes, so that no job waits for them."""

import numpy as np

from lineo_processes import convolution, morphology, plane_statistics
from lineo_processes.cubes.cube import from_array
from lineo_processes.cubes.dimension import regular_axis
from lineo_processes.cubes.realise import realise
from lineo_processes.cubes.windows import as_planes
from lineo_processes.warping import areas, kernels, places
from lineo_processes.warping.warp import warp


def load(dtype: type) -> None:
    """For one type of float. It opens no file of PROJ's, so the process may still fork."""
    plane: np.ndarray = np.eye(4, dtype=dtype)
    planes, every, corners = as_planes(plane, plane.dtype), np.arange(4), np.zeros((2, 2, 2))
    convolution.correlate(
        planes, every, every, convolution.terms(np.eye(1)), plane[None].copy(), 1.0, 0.0, 0.0
    )
    morphology.blurred_above(plane > 0, 3, 0.1)
    plane_statistics.row_moments(planes, True)
    plane_statistics.median(planes.ravel(), True)
    fine, coarse = ([regular_axis(axis, 0, 4 / count, count, None) for axis in "yx"] for count in (4, 2))
    for method in "bilinear", "average", "mode":
        realise(warp(from_array(plane, fine), coarse[0], coarse[1], method))
    # Those for reprojection.
    places.cubics(np.zeros((2, 1, 6)), 0, 1)
    kernels.nearest(planes, corners)
    kernels.interpolate(planes, corners, kernels.BILINEAR, 1.0, 1.0)
    areas.boxes(corners, 0.0, 4, 4)
    areas.means(planes, corners, 0.0, areas.AVERAGE)
    areas.sums(planes, corners, 0.0)
