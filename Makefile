PYTHON ?= python3.14
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check

.PHONY: demo test lint docs

demo: .venv/installed
	$(BIN)/rehearing demo

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

docs: .venv/installed
	$(BIN)/python docs/generate.py

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' || \
		{ echo "Rehearing needs Python 3.14. Name it: make $(MAKECMDGOALS) PYTHON=/path/to/python"; exit 2; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. This takes a few minutes, once."
	$(PIP) install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, with the test tools. This takes a few minutes, once."
	$(PIP) install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch .venv/installed $@
