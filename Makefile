PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: report test test-slow lint

report: $(VENV)/.installed
	$(BIN)/bayestwin run $(CASES) --out report

test: $(VENV)/.developer
	$(PYTEST)

test-slow: $(VENV)/.developer
	$(PYTEST) -m slow

# The source folders become one package only when installed, so mypy reads an installed copy.
lint: $(VENV)/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --exclude '*.md' .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/installed .
	cd build/installed && $(BIN)/mypy --config-file ../../pyproject.toml
	cd build/installed && $(BIN)/lint-imports ../../pyproject.toml

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developer: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@
