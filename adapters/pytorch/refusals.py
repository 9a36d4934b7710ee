"""Errors by which PyTorch itself says that it lacks a kernel or a derivative."""

from dlconform.adapter import FLOAT8, INTEGRAL, Refusal

_NO_KERNEL = "PyTorch has no kernel for this dtype"
_NO_FORWARD = "PyTorch has no forward-mode derivative for this operator"
_NO_SECOND = "PyTorch has no second derivative for this operator"
_DATA_DEPENDENT = "PyTorch cannot compile a shape, a branch or a scalar index that depends on values into one graph"
_NOT_STRIDED = "this collective takes only contiguous tensors"
_NOT_IN_PLACE = "PyTorch cannot differentiate this in place"
_NOT_HERE = "this device has no kernel"
_ATEN = r"(?P<kernel>aten(::|\.)\w+(\.\w+)?)"
_ALWAYS = ("open", "run", "forward_mode", "second_order", "write", "read", "step", "move", "save", "load")
CPU_FALLBACK = r"[Ff]all(s|ing)? ?back\b.*\bto (run on )?(the )?CPU"

REFUSALS = (
    Refusal(
        rf"(?s)Warning: (?=.*{CPU_FALLBACK})(.*?{_ATEN})?",
        "this device falls back to the CPU",
        methods=_ALWAYS,
        vendor=True,
    ),
    Refusal(r"view operator, but it has no implementation for the backend", "this device has no such view"),
    Refusal(r"DispatchStub: unsupported device type", "this device has no kernel for this operator"),
    Refusal(r"(\"(?P<kernel>\w+)\" )?not implemented for '(torch\.)?Half'", _NO_KERNEL, ("float16",)),
    Refusal(r"(\"(?P<kernel>\w+)\" )?not implemented for '(torch\.)?BFloat16'", _NO_KERNEL, ("bfloat16",)),
    Refusal(
        r"\"(?P<kernel>\w+)\" not implemented for '(Bool|Byte|Char|Short|Int|Long|UInt\d+|Float8\w+)'",
        _NO_KERNEL,
        (*INTEGRAL, *FLOAT8),
    ),
    Refusal(r"linalg\.\w+: Low precision dtypes not supported", _NO_KERNEL, ("float16", "bfloat16")),
    Refusal(r"Trying to use forward AD with \S+ that does not support it", _NO_FORWARD, methods=("forward_mode",)),
    Refusal(r"You must implement the jvp function for custom autograd", _NO_FORWARD, methods=("forward_mode",)),
    Refusal(r"derivative for \S+ is not implemented", _NO_SECOND, methods=("second_order",)),
    Refusal(
        r"for gradient computation has been modified by an inplace", "autograd needs a value that a write replaced"
    ),
    Refusal(r"output of a function that returns multiple views", "autograd allows no write to a part of a split"),
    Refusal(r"derivative for 'inplace version of \w+' is not implemented", _NOT_IN_PLACE),
    Refusal(r"In-place \w+ backward calculation is triggered with a negative slope", _NOT_IN_PLACE),
    Refusal(r"Double backward is unsupported for \w+ when >1 zeros", _NO_SECOND, methods=("second_order",)),
    Refusal(r"Batching rule not implemented for \S+ We could not generate", "vmap has no rule for this operator"),
    Refusal(r"vmap: It looks like you're attempting to use a Tensor in some data-dep", "vmap cannot branch on values"),
    Refusal(r"it must override the setup_context", "torch.func takes no custom function without setup_context"),
    Refusal(r"Attempted to call op with non-contiguous `out=`", "Dynamo traces no strided `out=`"),
    Refusal(r"Unsupported: Dynamic shape operator", _DATA_DEPENDENT),
    Refusal(
        r"(UserError|DependentSymNode): Could not (guard on|extract .*) data-dependent expression",
        _DATA_DEPENDENT,
        ops=("CTCLoss", "Gather", "GatherND", "GaussianNLLLoss"),
    ),
    Refusal(r"autograd.Function.apply: duplicate tensor input", "Dynamo traces no custom function of one tensor twice"),
    Refusal(r"intentionally marked that the function `pack_padded_sequence`", "PyTorch compiles no packed sequences"),
    Refusal(
        r"(cudnn|miopen) RNN backward can only be called in training mode",
        "this device's recurrent layers have no backward pass in inference mode",
        ops=("GRU", "LSTM", "RNN"),
    ),
    Refusal(r"no autograd formula was registered", "PyTorch has no derivative of this", ops=("RotaryEmbedding",)),
    Refusal(r"grads.* must have same dtype, device, and layout", "this device's fused optimizers want equal strides"),
    Refusal(r"does not have a sharding strategy registered", "DTensor has no sharding strategy for this operator"),
    Refusal(
        r"Please redistribute the|without redistribution|require placement changes|cannot be evenly sharded",
        "DTensor refuses this operator on these shards",
    ),
    Refusal(r"Error: aten\.\w+\.\w+\s+Sharding propagation failed", "DTensor takes no shape that depends on values"),
    Refusal(r"Tensors must be contiguous|tensor has to be contiguous", _NOT_STRIDED, methods=("collective",)),
    Refusal(r"BCELoss are unsafe to autocast", "autocast refuses this loss", ops=("BinaryCrossEntropyLoss",)),
    Refusal(r"\"(?P<kernel>\w+)\" not implemented for 'Double'", _NO_KERNEL, ("float64",), vendor=True),
    Refusal(rf"NotImplementedError: .*?{_ATEN}", "this target has no kernel", methods=_ALWAYS, vendor=True),
    Refusal(r"(?P<kernel>\w+_overrideable)\W.*not implemented", _NOT_HERE, methods=_ALWAYS, vendor=True),
    Refusal(r"DispatchStub: missing kernel for", _NOT_HERE, methods=_ALWAYS, vendor=True),
)
