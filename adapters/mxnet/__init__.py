"""Apache MXNet."""

from pathlib import Path

from dlconform.adapter import Backend, Recipe

BACKEND = Backend(
    adapter="dlconform.adapters.mxnet.adapter:MXNetAdapter",
    _inprocess=f"{__name__}.inprocess:MXNetInProcess",
    _packages=("mxnet",),
    cure="dlconform install mxnet",
    known_defects=Path(__file__).with_name("known_defects.toml"),
    environment={
        "OMP_NUM_THREADS": "{threads}",
        "MXNET_MKLDNN_CACHE_NUM": "1024",  # unbounded by default
        "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0",
        "MXNET_SUBGRAPH_VERBOSE": "0",
        "MXNET_CUDNN_AUTOTUNE_DEFAULT": "0",
        "NVIDIA_TF32_OVERRIDE": "0",  # MXNet has no switch of its own
    },
    recipe=Recipe(
        module="mxnet",
        # MXNet fails to import on NumPy 1.24, and no earlier NumPy exists for Python 3.12.
        pythons=("3.11", "3.10", "3.9", "3.8"),
        # Those after NumPy let `check_op` and `check_model` run there too.
        pip=("mxnet==1.9.1", "numpy==1.23.5", "autograd", "ml_dtypes", "optree", "platformdirs", "psutil"),
        platforms=("linux-x86_64", "darwin-x86_64"),
    ),
)
