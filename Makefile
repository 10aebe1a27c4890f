PYTHON ?= python3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
INSTALLED := .venv/.installed
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
DEMO := .cache/demo
LIVE := .cache/live
LOWEST := .cache/lowest
SEGMENTS := $(BIN)/python -c "import river.datasets as d, sys, zipfile; \
	z = zipfile.ZipFile(d.ImageSegments().path); sys.stdout.buffer.write(z.read(z.namelist()[0]))"
# 200 lines at once, then ten a second, then blank ones that keep the stream open.
TRICKLE := { n=0; while read -r line; do echo "$$line"; [ $$((n += 1)) -le 200 ] || sleep 0.1; done; \
	while echo; do sleep 1; done; }
PORT ?= 8000

.PHONY: help install demo live test test-lowest lint format image broker soak bench lock

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

install: $(INSTALLED) ## Install the package and its tools into .venv

demo: $(RUNNABLE) ## Learn from a pipe, predict, inspect, and cross-check against river
	@rm -rf $(DEMO) && mkdir -p $(DEMO)
	@$(SEGMENTS) > $(DEMO)/segments.csv
	@(head -n 1 $(DEMO)/segments.csv; tail -n 5 $(DEMO)/segments.csv) > $(DEMO)/unseen.csv
	head -n 2001 $(DEMO)/segments.csv | $(BIN)/stream-nb learn --label category --model $(DEMO)/model
	$(BIN)/stream-nb predict $(DEMO)/unseen.csv --model $(DEMO)/model
	$(BIN)/stream-nb inspect --model $(DEMO)/model
	$(BIN)/stream-nb crosscheck $(DEMO)/segments.csv --label category
	@printf '\nTo watch it learn from a live stream in your browser, run: make live\n'

live: $(RUNNABLE) ## Learn from a slow stream, with the page at http://127.0.0.1:8000/ until Ctrl-C
	@mkdir -p $(LIVE) && run=$$(mktemp -d $(LIVE)/XXXXXX) && $(SEGMENTS) > $$run/segments.csv && \
		$(TRICKLE) < $$run/segments.csv | \
		$(BIN)/stream-nb learn --label category --model $$run/model --http $(PORT)

test: $(INSTALLED) ## Run the tests; ARGS goes to pytest
	$(BIN)/pytest $(ARGS)

test-lowest: $(LOWEST)/.installed ## Run the tests on the lowest versions that pyproject.toml allows
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/compiled $(LOWEST)/bin/pytest $(ARGS)

lint: $(INSTALLED) ## Check style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED) ## Fix what ruff can fix
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

image: ## Build the image with Docker, or else with buildah; BUILDER names one
	docker/build.sh $(BUILDER)

broker: $(INSTALLED) ## Run a Kafka broker on localhost:9092 until Ctrl-C
	$(BIN)/python -m tests.broker

soak: $(INSTALLED) ## A million records through Kafka, with 50 kills; ARGS=--late for late labels
	$(BIN)/python -m tests.kafka.soak $(ARGS)

bench: $(INSTALLED) ## Measure beside the peers; ARGS=--quick for a short run
	@$(PIP) vowpalwabbit==9.11.9
	@$(BIN)/python -m compileall -q stream_nb # as pip does on a plain install
	$(BIN)/python -m benchmarks $(ARGS)

lock: $(BIN)/python ## Renew the pinned versions in requirements.lock
	$(PIP) uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --upgrade \
		--python-version 3.11 --custom-compile-command "make lock" --quiet -o requirements.lock

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		'stream-nb needs Python 3.11 or newer. Name one: make PYTHON=python3.12 ...')"
	$(PYTHON) -m venv .venv

$(RUNNABLE): pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) -c requirements.lock -e .
	@touch $@

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) -r requirements.lock -e .
	@$(BIN)/python -m compileall -q stream_nb
	@touch $@

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST)/bin/python --upgrade --resolution lowest-direct \
		--requirements pyproject.toml --all-extras --group dev --editable .
	@touch $@
