# Each target makes the virtual environment that it needs.
PYTHON ?= python3
PYTEST = pytest -q -n auto --maxprocesses 8
COMPILER := $(shell command -v $${CXX:-clang++} || command -v g++)

.PHONY: demo test test-torch lint docs

demo: .venv-demo/ready
	mkdir -p build
	.venv-demo/bin/python examples/generate_checkpoint.py build/demo.safetensors
	.venv-demo/bin/npusim cast build/demo.safetensors --to float8_e4m3fn --chip atlas-350 --output build/demo-fp8.safetensors
	.venv-demo/bin/npusim quantize build/demo.safetensors --compare int8/row,mxfp8,mxfp4 --chip atlas-350
ifdef COMPILER
	.venv-demo/bin/npusim run examples/cpp/cast.asc
else
	@echo "Skipped the C++ kernel: there is no clang++ or g++."
endif

test: .venv/ready
	.venv/bin/$(PYTEST)

test-torch: .venv-torch/ready
	.venv-torch/bin/$(PYTEST) $$(grep -rlE --include='test_*.py' 'importorskip\("(torch|transformers)' tests) tests/pytorch

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/ready
	.venv/bin/python -m docs.generate
	.venv/bin/mkdocs build --strict

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e '.[test,lint,docs]'
	touch $@

.venv-torch/ready: pyproject.toml
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/pip install -q torch==2.13.0
	.venv-torch/bin/pip install -q -e '.[test,torch,hub]' accelerate compressed-tensors torchao transformers
	touch $@
