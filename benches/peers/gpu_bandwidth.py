"""Prints the bytes per second, read and written, of copying 2 GB within the GPU's memory."""

import statistics
import time

import cupy

ELEMENTS = 1 << 28


def copy_seconds(source: cupy.ndarray, target: cupy.ndarray) -> float:
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    cupy.copyto(target, source)
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - start


if __name__ == "__main__":
    arrays = cupy.arange(ELEMENTS, dtype=cupy.float64), cupy.empty(ELEMENTS)
    print(2 * arrays[0].nbytes / statistics.median(copy_seconds(*arrays) for _ in range(21)))
