"""On every provider, a convolution's result depends on its own window alone."""

import pytest

from leak_cases import mask_counts, masked_filters, non_finite_windows, other_windows, outliers
from support import CUDA_TF32, check_case, write_case

FAMILIES = (mask_counts, outliers, non_finite_windows, masked_filters, other_windows)


def check_family(family, folder, provider, *flags):
    cases = [write_case(folder / str(number), *case) for number, case in enumerate(family())]
    check_case(cases, provider, "--rtol", 0, "--atol", 0, *flags)


@pytest.mark.slow_shaders
@pytest.mark.parametrize("family", FAMILIES)
def test_no_element_leaks_into_a_result_that_does_not_depend_on_it(family, provider, tmp_path):
    check_family(family, tmp_path, provider)


@pytest.mark.cuda
@pytest.mark.parametrize("family", FAMILIES)
def test_cudnn_engines_with_tf32_do_not_leak(family, tmp_path):
    check_family(family, tmp_path, CUDA_TF32, "--set", "cuda.libraries=always")
