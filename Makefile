PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt
PYTEST = $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

# Or each server and command that a test starts would compile all its imports again.
unexport PYTHONDONTWRITEBYTECODE
# The test processes already fill the cores, and idle BLAS threads spin.
test test-slow: export OPENBLAS_NUM_THREADS = 1

.PHONY: run test test-slow lint bench openapi

run: $(VENV)/.run
	@$(BIN)/python -m permprune_native.build 2>/dev/null || true  # the demo says what is missing
	$(BIN)/python examples/demo.py

# A file stays on one process, as its tests share servers. conftest.py sets the order.
test: $(VENV)/.test
	$(BIN)/python -m permprune_native.build
	$(PYTEST) --dist loadfile --no-loadscope-reorder -m "not slow"

# A few tests take minutes, so an idle process takes over those that wait behind them.
test-slow: $(VENV)/.test
	$(BIN)/python -m permprune_native.build
	$(PYTEST) --dist worksteal -m slow

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m permprune_native.build
	$(BIN)/python -m benchmarks $(ONLY)

openapi: $(VENV)/.run
	$(BIN)/python -m permprune_service.openapi > openapi.json

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[$*]"
	@touch $@
