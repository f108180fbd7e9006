# Each target sets up its own environment. PYTHON must be 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= auto

.PHONY: demo test lint

demo: $(VENV)/.base
	$(VENV)/bin/housemates demo

test: $(VENV)/.test
	$(VENV)/bin/pytest -q -n $(WORKERS) --dist loadfile

# Model files import the package by name, which pyright cannot follow through an editable install.
lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	mkdir -p $(VENV)/source && ln -sfn "$(CURDIR)" $(VENV)/source/housemates
	PYTHONPATH=$(VENV)/source $(VENV)/bin/pyright --pythonpath $(VENV)/bin/python

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -e . $(PIP_OPTIONS)
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -e '.[$*]' $(PIP_OPTIONS)
	touch $@
