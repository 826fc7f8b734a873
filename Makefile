PYTHON ?= python3
# Cluster tests mostly wait, so several run at once. More would starve a node of two cores.
WORKERS ?= 6
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: test lint unit cluster demo compile
.NOTPARALLEL:

test: lint unit cluster

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

unit: .venv/.test compile
	$(BIN)/python -m tests.programs
	$(BIN)/pytest --ignore tests/cluster -n 2

# Tests are handed out one at a time, so that no worker is left with a queue of slow ones.
cluster: .venv/.test compile
	$(BIN)/pytest tests/cluster -n $(WORKERS) --maxschedchunk 1 --durations 10

demo: .venv/.runtime compile
	$(BIN)/rollsure rehearse examples/bookstore/1.0.0 examples/bookstore/1.1.0

# Where PYTHONDONTWRITEBYTECODE is set, every start would otherwise compile the package again.
compile: | $(BIN)/python
	@$(BIN)/python -m compileall -q src

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	@touch $@
