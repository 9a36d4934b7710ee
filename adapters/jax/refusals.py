"""The errors by which JAX says that it lacks a kernel or a derivative."""

from dlconform.adapter import Refusal

_HALVES = ("float16", "bfloat16")
_FORWARD = ("forward_mode",)
_SECOND = ("second_order",)

REFUSALS = (
    Refusal(r"TypeError: x.dtype=b?float16 is not supported", "JAX has no kernel for this dtype", _HALVES),
    Refusal(r"scatter_mul gradients are only implemented if", "JAX has no derivative of a product at repeated indices"),
    Refusal(r"NotImplementedError: .*Unsupported dtype b?float16", "JAX has no kernel for this dtype", _HALVES),
    Refusal(r"TypeError: \w+ does not accept dtype b?float16", "JAX has no kernel for this dtype", _HALVES),
    Refusal(r"Unsupported dtype B?F16 in \w+", "cuSOLVER has no kernel for this dtype", _HALVES),
    Refusal(r"Invalid type for triangular solve", "XLA has no GPU kernel for this dtype", _HALVES),
    Refusal(r"can't apply forward-mode autodiff \(jvp\) to a custom_vjp", "no forward mode", methods=_FORWARD),
    Refusal(r"Differentiation rule for '\w+' not implemented", "no second derivative", methods=_SECOND),
)
