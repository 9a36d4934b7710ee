"""The errors by which ONNX Runtime says that it lacks something."""

from dlconform.adapter import INTEGRAL, Refusal

REFUSALS = (
    Refusal(
        r"NOT_IMPLEMENTED : (Could not find an implementation|Failed to find kernel)",
        "the provider has no kernel for this",
    ),
    Refusal(
        r"fallback to CPU EP has been explicitly disabled",
        "the provider has no kernel for this, and would leave it to the CPU",
    ),
    Refusal(
        r"Type 'tensor\((bfloat16|double|float16|u?int\d+|bool)\)' of input parameter .* is invalid",
        "ONNX does not define the operator for this dtype",
        dtypes=("float64", "float16", "bfloat16", *INTEGRAL),
    ),
    Refusal(r"is not defined for empty set with bool type", "the provider reduces no empty axis of Booleans"),
    Refusal(r"operator does not support double yet", "the provider has no kernel for this", dtypes=("float64",)),
    Refusal(
        r"data type is not supported with Scatter",
        "the provider has no kernel for this reduction",
        dtypes=("float16", "bfloat16"),
    ),
    Refusal(r"\(layout == 1\) are not supported", "the provider's recurrent layers have no layout 1"),
    Refusal(
        r"size_ % 2 == 1 was false|NumDimensions\(\) == 4 was false",
        "the provider's LRN takes only odd sizes and four axes",
        ops=("LRN",),
    ),
    Refusal(r"Pad reflect: \w+-pad \(\d+\) exceeds maximum allowed", "the provider's Pad reflects only once"),
    Refusal(r"scale must be greater than 0", "the provider's Attention takes only a positive scale"),
)
