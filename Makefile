# Each target sets up what it needs in $(VENV), and rebuilds the kernels when they have changed.
PYTHON ?= python3
VENV ?= build/venv

BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(shell find kernels)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# The build folder is kept, so only the changed kernels are compiled again.
INSTALL_GPUCP := $(INSTALL) --no-build-isolation --config-settings=build-dir="$(abspath $(VENV))/cmake" --editable

.PHONY: demo test test-install lint benchmarks gpu-check
.NOTPARALLEL:

demo: $(VENV)/has-gpucp
	$(BIN)/gpucp demo $(ARGS)

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=8 --dist=worksteal $(ARGS)

test-install: $(VENV)/has-test
	$(BIN)/python -m pytest -m network tests/test_packaging.py $(ARGS)

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/has-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

# Offline, with the packages that $(PYTHON) already has.
gpu-check:
	PYTHON="$(PYTHON)" scripts/gpu-check $(ARGS)

$(VENV)/has-tools:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "scikit-build-core>=0.10" cmake ninja
	@touch $@

$(VENV)/has-gpucp: $(VENV)/has-tools $(BUILD_INPUTS)
	$(INSTALL_GPUCP) .
	@touch $@

$(VENV)/has-test $(VENV)/has-benchmarks: $(VENV)/has-%: $(VENV)/has-tools $(BUILD_INPUTS)
	$(INSTALL_GPUCP) ".[$*]"
	@touch $@ $(VENV)/has-gpucp
