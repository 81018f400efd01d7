PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: run test lint lock

run: $(READY)
	@$(BIN)/plugbay run --home examples --port 0 --chat

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(READY)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

# Standard input is closed to these steps so that `echo /hello | make run` keeps its line.
$(READY): pyproject.toml requirements.lock
	@echo "Setting up $(VENV) ..." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV) </dev/null
	@$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[dev]" </dev/null >&2
	@touch $@
