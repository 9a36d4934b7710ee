"""The PyTorch backend."""

from pathlib import Path

from dlconform.adapter import Backend

BACKEND = Backend(
    adapter="dlconform.adapters.pytorch.adapter:TorchAdapter",
    _inprocess=f"{__name__}.inprocess:TorchInProcess",
    _packages=("torch",),
    cure="pip install torch",
    known_defects=Path(__file__).with_name("known_defects.toml"),
    environment={
        "OMP_NUM_THREADS": "{threads}",
        "MKL_NUM_THREADS": "{threads}",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # more would keep a pool of compiler processes alive
        "TORCHINDUCTOR_CACHE_DIR": "{cache}/inductor",
        "TRITON_CACHE_DIR": "{cache}/triton",
        "TORCH_CPP_LOG_LEVEL": "ERROR",
    },
)
