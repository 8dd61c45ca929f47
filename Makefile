PYTHON ?= python3
BIN := .venv/bin
# setuptools prints ten lines of general advice on each editable install.
INSTALL := PYTHONWARNINGS='ignore:Editable installation' $(BIN)/pip install --quiet --editable

.PHONY: setup demo test test-offline test-fit test-provisioners benchmark lint docs

setup: .venv/.installed
	$(BIN)/blueprint check stacks/media

demo: .venv/.installed
	@$(BIN)/blueprint demo stacks/media

test: .venv/.installed-dev
	$(BIN)/pytest

test-offline: .venv/.installed-dev
	$(BIN)/pytest -m "not sandbox"

test-fit: .venv/.installed-dev
	FIT_SHAPES=240 $(BIN)/pytest tests/capacity/test_fit.py

test-provisioners: .venv/.installed-dev
	$(BIN)/pytest tests/provisioners/test_provisioners.py

benchmark: .venv/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m benchmark $(PARTS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/.installed
	$(BIN)/python docs/generate.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) '.[dev]'
	@touch $@
