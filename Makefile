PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test quality bench reference

run: $(VENV)/installed
	$(BIN)/rankjudge judge starter

test: $(VENV)/dev-installed $(VENV)/frameworks/installed
	$(BIN)/pytest -n 2 -q

quality: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: $(VENV)/dev-installed
	$(BIN)/python docs/make_reference.py

bench: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/installed

# Other tools' judges need older versions of some of our dependencies, so they live apart.
$(VENV)/frameworks/installed: tests/gate/frameworks.txt pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable .
	$(@D)/bin/pip install --quiet --no-warn-conflicts --requirement $<
	touch $@
