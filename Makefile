PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo stack test chaos lint broker schemas package

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cardwatch needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q stream
	touch $@

demo: install
	$(BIN)/cardwatch demo

broker: install
	@exec $(BIN)/python -m devtools.broker

stack: install
	@exec $(BIN)/python -m devtools.stack

test: install
	$(BIN)/python -m devtools.programs
	$(BIN)/pytest

# The fault suite for long, with random timing.
FAULTS ?= 200
BROKERS ?= 1
chaos: install
	$(BIN)/python -m tests.agents.faults.chaos --faults $(FAULTS) --brokers $(BROKERS)

schemas: install
	$(BIN)/python -m devtools.schemas

# Slow: it installs everything anew, twice for each of PYTHONS.
package: install
	$(BIN)/python -m devtools.package $(PYTHONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
