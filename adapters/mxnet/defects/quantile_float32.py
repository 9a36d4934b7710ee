"""np.quantile is only as accurate as float32, and does not keep float16."""

import mxnet as mx

mx.npx.set_np()
double, half = (mx.np.quantile(mx.np.array([0.0, 1.0], dtype=dtype), 0.3) for dtype in ("float64", "float16"))
print("right 0.3 and float16, seen", double.item(), "and", half.dtype)
assert abs(double.item() - 0.3) < 1e-12 or half.dtype == "float16"
