"""An operators file of any size, to see how a run's time and memory grow.

    SAMPLES=404 python benchmarks/run_cost.py -n 2 --operators benchmarks/many_cases.py --case '*/Wave*' \\
        --target 'torch/cpu/[acens]*,caffe/cpu/net,mxnet/cpu/eager,jax/cpu/jit'

Five of PyTorch's targets check each case. On the other three it is unsupported.
"""

import os

import autograd.numpy as np

from dlconform.catalog import operator, real, sample

OPERATORS = 200


def wave(x, *, frequency=1.0):
    return np.sin(frequency * x)


samples = [sample(real(2, 3, 2, 2), frequency=1 + step / 512) for step in range(int(os.environ["SAMPLES"]))]
for number in range(OPERATORS):
    operator(f"Wave{number}", samples=samples, implementations={"torch": "many_cases_torch:wave"})(wave)
