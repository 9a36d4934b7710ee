"""TensorFlow, with Keras for models."""

from pathlib import Path

from dlconform.adapter import Backend, Recipe

BACKEND = Backend(
    adapter=f"{__name__}.adapter:TensorFlowAdapter",
    _inprocess=f"{__name__}.inprocess:TensorFlowInProcess",
    _packages=("tensorflow",),
    cure="pip install tensorflow",
    known_defects=Path(__file__).with_name("known_defects.toml"),
    environment={
        "OMP_NUM_THREADS": "{threads}",
        "TF_NUM_INTRAOP_THREADS": "{threads}",
        "TF_NUM_INTEROP_THREADS": "{threads}",
        "TF_ENABLE_ONEDNN_OPTS": "1",  # the default depends on the CPU's model
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "CUDA_CACHE_PATH": "{cache}/cuda",
        "KERAS_BACKEND": "tensorflow",
        "KERAS_HOME": "{cache}/keras",
    },
    recipe=Recipe(
        module="tensorflow",
        pythons=("3.13", "3.12", "3.11"),
        pip=("tensorflow[and-cuda]==2.22.0", "keras==3.16.0", "numpy==2.4.6"),
        platforms=("linux-x86_64",),
        cuda=True,
    ),
)
