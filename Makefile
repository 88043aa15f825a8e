# Needs only Python 3.11 or later: each target first installs what it uses, into a virtual environment.
#
#   make run                    race the kernel that a default f32 call takes against cuBLAS
#   make test, make lint
#   make test-slow              the tests that mostly wait for compilers
#   make eval-quick, make eval  the evaluation of ArtifactEval.md
#   make, make all              compile every floating-point kernel into build/, and leave build/kernel_runner
#   make kernel_runner_hopper   one family's kernels; also _ampere and _volta
#   make no_cuda_declarations   a runner with only cuBLAS and cuBLASLt
#   make clean
#
# EXTRA=cu12 takes CUDA 12, for Volta or an older driver. The variables of SETTINGS reach the commands from
# make's command line or from the environment.

PYTHON ?= python3
EXTRA ?= cu13
export SUBCUBER_CACHE_DIR ?= $(CURDIR)/build/cache

SETTINGS := CUDA_HOME|NVCC|CXX|SPLIT_COMPILE|PRESUM_LEVEL_2_SPLIT_COMPILE
VENV := .venv-$(EXTRA)
BIN := $(VENV)/bin
# The extra admits any CUDA 13, but only 13.0's kernels have run on a card.
PIN_cu13 := "cuda-toolkit[cublas]==13.0.*"
INSTALL := $(BIN)/python -m pip install $(PIN_$(EXTRA))
# Each worker has one core, so its NumPy and PyTorch get one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto
FAMILIES := volta ampere hopper
FAMILY_RUNNERS := $(FAMILIES:%=kernel_runner_%)
LAUNCHERS := $(addprefix build/,kernel_runner kernel_runner_no_cuda_declarations $(FAMILY_RUNNERS))

.PHONY: all run test test-slow lint eval eval-quick setup clean no_cuda_declarations $(FAMILY_RUNNERS) $(LAUNCHERS)

all: $(FAMILY_RUNNERS)

$(FAMILY_RUNNERS): kernel_runner_%: build/kernel_runner_% build/kernel_runner
	$(BIN)/subcuber compile --gpu_arch=$* --skip-unsupported -o build/kernels/$*

no_cuda_declarations: build/kernel_runner_no_cuda_declarations

# `explain` ranks the default kernel first. Where it ranks none, the card's first kernel runs.
run: build/kernel_runner
	$< --kernel_regex="^$$({ $(BIN)/subcuber explain; $< --list; } | grep -oE '^(volta|ampere|hopper)_\w+' | sed -n 1p)$$"

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

eval eval-quick: $(VENV)/has-torch
	$(BIN)/python -m scripts.evaluate --scale=$(if $(findstring quick,$@),quick,full)

setup: $(VENV)/has-tools

clean:
	rm -rf build dist

# A launcher keeps the settings that it was made with, since they are part of the cache's keys.
$(FAMILY_RUNNERS:%=build/%): ARGUMENTS = --gpu_arch=$(@:build/kernel_runner_%=%) "$$@"
build/kernel_runner_no_cuda_declarations: ARGUMENTS = "$$@" --kernel_regex=^cublas
build/kernel_runner: ARGUMENTS = "$$@"
$(LAUNCHERS): $(VENV)/has-package
	@mkdir -p build
	@{ echo '#!/bin/sh'; \
	   export -p | grep -E '^export ($(SETTINGS))='; \
	   echo 'build=$$(dirname "$$(readlink -f "$$0")")'; \
	   echo 'export SUBCUBER_CACHE_DIR="$${SUBCUBER_CACHE_DIR:-$$build/cache}"'; \
	   echo 'exec "$$build/../$(BIN)/kernel_runner" $(ARGUMENTS)'; } > $@.new
	@chmod +x $@.new && mv $@.new $@

$(VENV)/has-package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[$(EXTRA)]"
	@touch $@

$(VENV)/has-tools: $(VENV)/has-package
	$(INSTALL) --editable ".[$(EXTRA),dev,plot]"
	@touch $@

# PyTorch pins its own CUDA wheels, so pip must see both sets of requirements at once.
$(VENV)/has-torch: $(VENV)/has-tools
	$(INSTALL) --editable ".[$(EXTRA),plot]" torch
	@touch $@
