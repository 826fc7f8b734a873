PYTHON ?= python3
# Cluster tests mostly wait, so many run at once.
WORKERS ?= 12
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: test lint unit cluster demo
.NOTPARALLEL:

test: lint unit cluster

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

unit: .venv/.test
	$(BIN)/python -m tests.programs
	$(BIN)/pytest --ignore tests/cluster -n 2

# Tests are handed out one at a time, so that no worker is left with a queue of slow ones.
cluster: .venv/.test
	$(BIN)/pytest tests/cluster -n $(WORKERS) --maxschedchunk 1 --durations 10

demo: .venv/.runtime
	$(BIN)/rollsure rehearse examples/bookstore/1.0.0 examples/bookstore/1.1.0

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	@touch $@
