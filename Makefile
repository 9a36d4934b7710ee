# `make run` checks the frameworks, `make test` checks dlconform. Each does its own set-up: see docs/install.md.

PYTHON ?= python3
VENV ?= .venv
ARGS ?=
CUDA ?= $(shell nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU' && echo 1)

# The tests start hundreds of interpreters, each of which would compile dlconform anew.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint requirements/pins.txt
STAMPS := $(VENV)/stamps

# The frameworks in the virtual environment, and the backends that get an environment of their own.
ifeq ($(CUDA),1)
SHARED := torch-cuda tensorflow jax onnxruntime
# torch's CUDA 13 libraries and the others' CUDA 12 libraries overwrite each other's files.
SEPARATE := mxnet caffe tensorflow jax
else
SHARED := torch tensorflow jax onnxruntime
SEPARATE := mxnet caffe
endif

package.torch := torch==2.13.0
# === excludes local builds such as 2.13.0+cpu, which leaves the CUDA one.
package.torch-cuda := torch===2.13.0
package.tensorflow := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),tensorflow-cpu,tensorflow)
# JAX's losses are in optax, and its checkpoints need tensorstore.
package.jax := jax optax tensorstore
package.onnxruntime := onnx onnxruntime

.PHONY: run test lint setup
.NOTPARALLEL:

# Naming the settings and the plugin keeps pytest from taking a path in ARGS for another project's tests.
run: setup
	$(BIN)/python -m pytest -c pyproject.toml -p dlconform._pytest.plugin -n auto $(ARGS)

test: setup $(STAMPS)/models $(STAMPS)/triton
	$(BIN)/python -m pytest tests -n auto $(ARGS)

lint: $(STAMPS)/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: $(STAMPS)/tools $(SHARED:%=$(STAMPS)/framework-%)
	@for name in $(SEPARATE); do $(BIN)/dlconform install $$name || echo "Going on without $$name's environment."; done

$(STAMPS)/venv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "dlconform needs Python 3.11 or newer: make PYTHON=/path/to/python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	@mkdir -p $(@D) && touch $@

$(STAMPS)/tools: $(STAMPS)/venv pyproject.toml requirements/pins.txt requirements/tools.txt
	$(PIP_INSTALL) --editable . --requirement requirements/tools.txt
	@touch $@

$(STAMPS)/models: $(STAMPS)/venv requirements/pins.txt requirements/models.txt
	$(PIP_INSTALL) --requirement requirements/models.txt && touch $@ || echo "Going on without the model libraries."

# In a folder of its own: PyTorch's compiler would import it in every process, and its CUDA build pins another version.
$(STAMPS)/triton: $(STAMPS)/venv
	$(PIP_INSTALL) --no-deps --upgrade --target $(VENV)/triton triton==3.9.0 && touch $@ || echo "Going on without Triton."

# A failure leaves no stamp, so the next run tries again.
$(STAMPS)/framework-%: $(STAMPS)/venv requirements/pins.txt
	$(PIP_INSTALL) $(package.$*) && touch $@ || echo "Going on without $*."
