"""z = T'x, summed in a fixed order for each row: BLAS would round a row differently in another batch."""

import numpy as np

from mtl.kernels.jit import summing_kernel
from mtl.model import Array, spans


def project(x: Array, origin: Array, components: Array) -> Array:
    """(x - origin) @ components.T in float64."""
    out = np.empty((len(x), len(components)))
    components = np.array(components, np.float64, order="C")
    for rows in spans(len(x), max(1, 2**16 // x.shape[1])):
        _dots(np.subtract(x[rows], origin, dtype=np.float64, order="C"), components, out[rows])
    return out


@summing_kernel
def _dots(x: Array, components: Array, out: Array) -> None:
    for i in range(len(x)):
        for k in range(len(components)):
            total = 0.0
            for j in range(x.shape[1]):
                total += x[i, j] * components[k, j]
            out[i, k] = total
