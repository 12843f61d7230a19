PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint broker schemas

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/cardwatch demo

broker: install
	@exec $(BIN)/python -m devtools.broker

test: install
	$(BIN)/python -m devtools.programs
	$(BIN)/pytest

schemas: install
	$(BIN)/python -m devtools.schemas

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
