"""Errors by which TensorFlow itself says that it lacks a kernel or a derivative."""

from dlconform.adapter import ALL_DTYPES, FLOAT8, INTEGRAL, Refusal

_NOT_FLOAT32 = tuple(name for name in ALL_DTYPES if name != "float32")
_HIGHER = ("forward_mode", "second_order")
_NO_KERNEL = "TensorFlow has no kernel for this dtype"
_NOT_HERE = "TensorFlow has no kernel for this on this device"
_OP = r"(Cannot assign a device for operation (\S*/)?(?P<kernel>\w+?)(_\d+)?: )?"

REFUSALS = (
    Refusal(r"XLA does not support pooling ops with explicit padding", "XLA pools only with VALID or SAME padding"),
    Refusal(r"not yet support dilation rates larger than 1", "TensorFlow's own CPU kernel has no dilation here"),
    Refusal(
        r"Gradients for grouped convolutions are not supported on CPU", "TensorFlow's own CPU kernel has no groups"
    ),
    Refusal(
        r"pooling with 'SAME' padding is not implemented for `dilation_rate`", "TensorFlow pads no dilated pooling"
    ),
    Refusal(r"(?s)(?=.*MaxPoolGradGrad).*EXPLICIT. (is )?not in", "TensorFlow lacks this derivative", methods=_HIGHER),
    Refusal(r"Could not find device for node", _NO_KERNEL, _NOT_FLOAT32),
    Refusal(r"No OpKernel was registered to support Op", _NO_KERNEL, _NOT_FLOAT32),
    Refusal(r"Value for attr '\w+' of \w+ is not in the list of allowed values", _NO_KERNEL, _NOT_FLOAT32),
    Refusal(r"Value passed to parameter '\w+' has DataType \w+ not in list of allowed", _NO_KERNEL, _NOT_FLOAT32),
    Refusal(r"Cast \w+ to \w+ is not supported", _NO_KERNEL, FLOAT8),
    Refusal(r"TileOp : The input data type is not supported", _NO_KERNEL, INTEGRAL),
    Refusal(r"No registered '\w+' OpKernel for '?XLA_(CPU|GPU)_JIT", "XLA has no kernel for this operation"),
    Refusal(r"Invalid type for triangular solve", "XLA has no GPU kernel for this dtype", ("float16", "bfloat16")),
    Refusal(rf"{_OP}Could not satisfy explicit device .* no supported kernel for (?!CPU)\w+ devices", _NOT_HERE),
    # A missing device gets the same words, so the one that was asked for must be among those that are listed.
    Refusal(
        r"(?s)Could not satisfy .*?(device:(?!CPU)\w+:\d+)'.*All available devices \[[^\]]*\1\b"
        r"(.*\[Op:(?P<kernel>\w+)\])?",
        _NOT_HERE,
    ),
    Refusal(r"LookupError: gradient registry has no entry for", "TensorFlow lacks this derivative", methods=_HIGHER),
    Refusal(r"LookupError: No gradient defined for operation", "TensorFlow lacks this derivative", methods=_HIGHER),
)
