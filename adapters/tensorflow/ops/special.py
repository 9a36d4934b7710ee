"""Special functions."""

import keras
import tensorflow as tf

from dlconform.adapter import Table

OPS: Table = {
    "Erf": lambda x: tf.math.erf(x),
    "Erfc": lambda x: tf.math.erfc(x),
    "Erfinv": lambda x: tf.math.erfinv(x),
    "Lgamma": lambda x: tf.math.lgamma(x),
    "Digamma": lambda x: tf.math.digamma(x),
    "BesselI0": lambda x: tf.math.bessel_i0(x),
    "BesselI1": lambda x: tf.math.bessel_i1(x),
    "Sinc": lambda x: keras.ops.sinc(x),
    "Ndtri": lambda x: tf.math.ndtri(x),
    "BesselI0e": lambda x: tf.math.bessel_i0e(x),
    "BesselI1e": lambda x: tf.math.bessel_i1e(x),
    "Polygamma": lambda x, *, n: tf.math.polygamma(tf.constant(n, x.dtype), x),
    "Igamma": lambda a, x: tf.math.igamma(a, x),
    "Zeta": lambda s, x: tf.math.zeta(s, x),
}
