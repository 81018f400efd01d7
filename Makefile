PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 3
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: run test lint wheel-check bench bench-wide bench-scale bench-plugbay corpus chaos lock

run: $(READY)
	@$(BIN)/plugbay run --home examples --port 0 --chat

# What the examples of other kinds of plugin need, so that their tests make no request.
LIBRARIES := $(VENV)/test-libraries
$(LIBRARIES)/.fetched: $(READY) Makefile
	@$(BIN)/pip download --quiet --only-binary :all: --constraint requirements.lock --dest $(LIBRARIES)/wheels \
		mcp-server-time msgpack ormsgpack uvloop
	@touch $@

$(LIBRARIES)/node_modules: | $(READY)
	@npm install --silent --no-save --no-package-lock --prefix $(LIBRARIES) @msgpack/msgpack@3

# The tests start hundreds of processes. Without cached bytecode, each would compile Plugbay anew.
test: $(READY) $(LIBRARIES)/.fetched $(if $(shell command -v npm),$(LIBRARIES)/node_modules)
	@PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses $(WORKERS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	MYPYPATH=examples/plugins $(BIN)/mypy --explicit-package-bases examples/plugins
	$(BIN)/lint-imports

wheel-check:
	.ci/wheel-check $(PYTHON)

PEERS ?= ../shared/peers
# pip compiles what it installs, MaiBot included, but not an editable checkout.
bench-plugbay:
	@test -x .bench/plugbay/bin/pip || $(PYTHON) -m venv .bench/plugbay
	@.bench/plugbay/bin/pip install --quiet --constraint requirements.lock --editable .
	@.bench/plugbay/bin/python -m compileall -q host runner sdk

bench-scale: bench-plugbay
	.bench/plugbay/bin/python bench/scale.py $(BENCH_OPTIONS)

bench: bench-plugbay
	@test -f "$(PEERS)/maibot_baseline.py" || { echo "Name the folder of maibot_baseline.py: make bench PEERS=DIR" >&2; exit 2; }
	@test -x .bench/maibot/bin/pip || $(PYTHON) -m venv .bench/maibot
	@.bench/maibot/bin/pip install --quiet maibot==1.3.15 maibot-plugin-sdk==2.16.0
	unshare --map-root-user --net sh -c 'ip link set lo up && \
		.bench/plugbay/bin/python bench/compare.py $(PEERS) .bench/maibot/bin/python $(BENCH_OPTIONS)'

# Sustained chat, an image, each interface and each capability: make bench-wide [BENCH_OPTIONS='--only chat']
bench-wide: $(READY)
	$(BIN)/python bench/wide.py $(BENCH_OPTIONS)

# Other people's plugins, offline and unprivileged: make corpus CORPUS=DIR [EXPECTED=FILE].
corpus:
	@test -d "$(CORPUS)" || { echo "Name a folder of plugins: make corpus CORPUS=DIR" >&2; exit 2; }
	@test -x .bench/corpus/bin/pip || $(PYTHON) -m venv .bench/corpus
	@.bench/corpus/bin/pip install --quiet --constraint requirements.lock --editable ".[render]" aiohttp pytest
	@.bench/corpus/bin/python -m compileall -q host runner sdk
	@PYTHONPATH="$(CURDIR)/tests" .bench/corpus/bin/python corpus/run.py "$(CORPUS)" \
		$(if $(EXPECTED),--expected "$(EXPECTED)") $(CORPUS_OPTIONS)

chaos: $(READY)
	PYTHONPATH=tests $(BIN)/python -m chaos $(CHAOS_OPTIONS)

lock: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.15 --upgrade --all-extras --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 15) and "Plugbay needs Python 3.15 or newer. Name one: make PYTHON=python3.15")
# Standard input is closed to these steps so that `echo /hello | make run` keeps its line.
$(READY): pyproject.toml requirements.lock
	@echo "Setting up $(VENV) ..." >&2
	@test -x $(BIN)/pip || { $(PYTHON) -c '$(NEW_ENOUGH)' && $(PYTHON) -m venv $(VENV); } </dev/null
	@$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[dev]" </dev/null >&2
	@touch $@
