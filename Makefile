# Each target makes the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test lint

demo: .venv-demo/ready
	mkdir -p build
	.venv-demo/bin/python examples/generate_checkpoint.py build/demo.safetensors
	.venv-demo/bin/npusim cast build/demo.safetensors --to float8_e4m3fn --chip atlas-350 --output build/demo-fp8.safetensors

test: .venv/ready
	.venv/bin/pytest -q -n auto --maxprocesses 8

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e '.[test,lint]'
	touch $@
