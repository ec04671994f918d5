# Each target first sets up what it needs. VENV=… puts the environment elsewhere.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --no-compile

# Bytecode is written on first use, which is quicker than having pip compile every module.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test check format openapi constraints dev kernels platform

run: $(VENV)/run.stamp  ## Serves on http://127.0.0.1:8000; ARGS="--port 9000" changes that.
	$(BIN)/ogive serve $(ARGS)

test: $(VENV)/dev.stamp kernels  ## ARGS="tests/store -x" runs a part.
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

check: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/dev.stamp
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

openapi: $(VENV)/run.stamp
	$(BIN)/python openapi/generate.py

constraints:  ## Pins the newest versions that pyproject.toml allows.
	$(PYTHON) -m venv --clear $(VENV)
	$(INSTALL) --editable ".[dev]"
	$(BIN)/pip freeze --exclude-editable > constraints.txt

dev: $(VENV)/dev.stamp

# Compiling here spares each server and test process from doing it.
kernels: $(VENV)/run.stamp
	$(BIN)/python -c "from ogive_engine.warm_up import warm_up; warm_up()"

# Or else pip would try to build numba or numpy, and fail at length.
platform:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or \
		sys.exit("The pinned packages need Python 3.11 to 3.14. Name one: make PYTHON=python3.13")'
	@$(PYTHON) -c 'import platform, sys; (sys.platform, platform.machine()) != ("darwin", "x86_64") or \
		sys.exit("numba has no build for Intel Macs, or for Python under Rosetta. Use Docker.")'

$(BIN)/python:
	@$(MAKE) --no-print-directory platform
	$(PYTHON) -m venv $(VENV)

$(VENV)/run.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable .
	touch $@

$(VENV)/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable ".[dev]"
	$(INSTALL) --upgrade --no-warn-conflicts --target $(VENV)/client-generator \
		openapi-python-client==0.29.1
	touch $(VENV)/run.stamp $@
