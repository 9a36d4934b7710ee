"""The errors by which MXNet says that it lacks a kernel or a derivative."""

from dlconform.adapter import Refusal

_NO_KERNEL = "MXNet has no kernel for this dtype"
_INTEGERS = ("int32", "int64")
_SECOND = ("second_order",)

REFUSALS = (
    Refusal(r"AddTo is not supported for data", "MXNet's own RNN kernel does not accumulate"),
    Refusal(r"local size must be smaller than nchannels", "MXNet's own LRN kernel needs a window within the channels"),
    Refusal(r"Cannot broadcast gamma to data", "MXNet's PReLU cannot broadcast such slopes"),
    Refusal(r"Dilate is not supported in 3d deconvolution", "MXNet does not dilate a 3-D deconvolution"),
    Refusal(r"Only 1D or 2D Deconvolution is natively supported", "only MKLDNN has a 3-D deconvolution"),
    Refusal(r"dot only supports float32/float64 for CPU", _NO_KERNEL, ("float16", *_INTEGERS)),
    Refusal(r"only supports? (32-bit and 64-bit )?floating point", _NO_KERNEL, _INTEGERS),
    Refusal(
        r"requires uniform type. Expected 'float32' v.s. given 'float16'",
        "MXNet wants float32 weights here",
        ("float16",),
    ),
    Refusal(r"Too many reduction axes from", "MXNet has no kernel that sums over so many axes"),
    Refusal(r"This operation (does not support|only supports?) .*float(16|32)", _NO_KERNEL, ("float16", "float64")),
    Refusal(
        r"only supports 32-bit and 64-bit floating point|float16 is unsupported in linalg", _NO_KERNEL, ("float16",)
    ),
    Refusal(r"float16 .*only supported by CuDNN|FP16 gemm on cpu not implemented", _NO_KERNEL, ("float16",)),
    Refusal(r"no inputs in computation graph that require", "the gradient is a constant to MXNet", methods=_SECOND),
    Refusal(r"is non-differentiable because it didn't register FGradient", "no second derivative", methods=_SECOND),
)
