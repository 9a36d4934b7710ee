"""The errors by which JAX says that it lacks a kernel or a derivative."""

from dlconform.adapter import Refusal

_HALVES = ("float16", "bfloat16")
_FORWARD = ("forward_mode",)
_SECOND = ("second_order",)
_ALWAYS = ("open", "run", *_FORWARD, *_SECOND, "write", "step")
_NOT_HERE = "this device has no kernel"

REFUSALS = (
    Refusal(r"TypeError: x.dtype=b?float16 is not supported", "JAX has no kernel for this dtype", _HALVES),
    Refusal(r"scatter_mul gradients are only implemented if", "JAX has no derivative of a product at repeated indices"),
    Refusal(r"NotImplementedError: .*Unsupported dtype b?float16", "JAX has no kernel for this dtype", _HALVES),
    Refusal(r"TypeError: \w+ does not accept dtype b?float16", "JAX has no kernel for this dtype", _HALVES),
    Refusal(r"TypeError: \w+ does not accept dtype bool", "JAX has no kernel for this dtype", ("bool",)),
    Refusal(r"Unsupported dtype B?F16 in \w+", "cuSOLVER has no kernel for this dtype", _HALVES),
    Refusal(r"eps=\S+ is smaller than the smallest normal", "Optax refuses an epsilon that would be 0", ("float16",)),
    Refusal(r"Invalid type for triangular solve", "XLA has no GPU kernel for this dtype", _HALVES),
    Refusal(r"can't apply forward-mode autodiff \(jvp\) to a custom_vjp", "no forward mode", methods=_FORWARD),
    Refusal(r"Differentiation rule for 'custom_lin' not implemented", "no forward mode", methods=_FORWARD),
    Refusal(r"Differentiation rule for '\w+' not implemented", "no second derivative", methods=_SECOND),
    Refusal(r"translation rule for primitive '(?P<kernel>[^']+)' not found", _NOT_HERE, methods=_ALWAYS, vendor=True),
    Refusal(r"No FFI handler registered for (?P<kernel>\w+)", _NOT_HERE, methods=_ALWAYS, vendor=True),
    Refusal(
        r"(?s)UNIMPLEMENTED: (.*?(?P<kernel>(stablehlo|chlo|mhlo)\.\w+))?", _NOT_HERE, methods=_ALWAYS, vendor=True
    ),
)
