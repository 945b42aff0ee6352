import numpy as np

from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.loss import compute_logistic
from fastmu2v.kernels.simd import LANES, load_vector, store_vector


@kernel
def apply_logistic(values, sigmoids, softpluses):
    for start in range(0, len(values), LANES):
        sigmoid, softplus = compute_logistic(load_vector(values, start))
        store_vector(sigmoids, start, sigmoid)
        store_vector(softpluses, start, softplus)


def test_compute_logistic_is_accurate_and_does_not_overflow():
    values = np.concatenate([np.linspace(-30, 30, 1596), [-1e30, -200, 200, 1e30]], dtype="f4")
    sigmoids, softpluses = np.empty_like(values), np.empty_like(values)
    apply_logistic(values, sigmoids, softpluses)
    np.testing.assert_allclose(sigmoids, 0.5 + 0.5 * np.tanh(values / 2), atol=2e-4)
    np.testing.assert_allclose(softpluses, np.logaddexp(0, values), atol=2e-4, rtol=1e-6)
