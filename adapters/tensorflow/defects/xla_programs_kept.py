"""The host memory that XLA takes for a compiled function never comes back after the function is released."""

import ctypes
import gc

import tensorflow as tf


class MallInfo2(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]


libc = ctypes.CDLL(None)
libc.mallinfo2.restype = MallInfo2


def heap_after_releasing(count: int, xla: bool) -> int:
    for _ in range(count):
        tf.function(lambda x: tf.tanh(x @ x + 1), jit_compile=xla, autograph=False)(tf.ones((8, 8)))
    gc.collect()
    return int(libc.mallinfo2().in_use)


def kept_by_each(xla: bool) -> int:
    warm = heap_after_releasing(3, xla)
    return (heap_after_releasing(6, xla) - warm) // 6


right, seen = kept_by_each(xla=False), kept_by_each(xla=True)
print(f"right: about {right} bytes a function, as without XLA; seen: {seen}")
assert seen <= right + 50_000
