"""JAX."""

from pathlib import Path

from dlconform.adapter import Backend, Recipe

BACKEND = Backend(
    adapter="dlconform.adapters.jax.adapter:JaxAdapter",
    _inprocess=f"{__name__}.inprocess:JaxInProcess",
    _packages=("jax", "jaxlib", "flax", "equinox"),
    cure="pip install jax optax",
    known_defects=Path(__file__).with_name("known_defects.toml"),
    environment={
        "OMP_NUM_THREADS": "{threads}",
        "OPENBLAS_NUM_THREADS": "{threads}",
        "PJRT_NPROC": "{threads}",
        "JAX_NUM_CPU_DEVICES": "2",  # a preloaded module may start JAX before the adapter can say so
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_COMPILATION_CACHE_DIR": "{cache}",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
    },
    recipe=Recipe(
        module="jax",
        pythons=("3.13", "3.12", "3.11"),
        pip=("jax[cuda12]==0.10.2", "numpy==2.4.6", "optax==0.2.9", "tensorstore==0.1.87"),
        platforms=("linux-x86_64", "linux-aarch64"),
        cuda=True,
    ),
)
