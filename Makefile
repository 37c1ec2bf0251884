PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCE := analytic app comparisons lessons models reports
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=strict --editable
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: report docs measure test test-slow lint types FORCE

report: $(VENV)/.installed
	$(BIN)/bayestwin run $(CASES) --out report

# Any warning is an error. The whole site is read again, so that none is hidden by an earlier build.
docs: $(VENV)/.writer
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/manual
	@echo "The manual is in build/manual/index.html"

# About an hour, on a machine that is otherwise idle. `make measure STUDIES=speed` runs just one.
measure: $(VENV)/.developer
	PYTHONPATH=benchmarks:tests OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/page.py $(STUDIES)

test: $(VENV)/.developer
	$(PYTEST) -m 'not slow'

# `make test-slow ONLY=both_pymcs` runs just the slow tests with that marker.
test-slow: $(VENV)/.developer
	$(PYTEST) -m 'slow $(ONLY:%=and %)'

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types: $(VENV)/.developer
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml build/sources | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.developer: pyproject.toml build/sources | $(BIN)/pip
	$(INSTALL) '.[test,lint]'
	touch $@ $(VENV)/.installed

$(VENV)/.writer: pyproject.toml build/sources | $(BIN)/pip
	$(INSTALL) '.[docs]'
	touch $@ $(VENV)/.installed

# A strict editable install joins the source folders into one package, as links under build/, which
# every venv shares and which mypy and editors can follow. This list changes when they must.
build/sources: FORCE
	@mkdir -p build
	@find $(SOURCE) -type f ! -name '.*' ! -path '*/__pycache__/*' | sort > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@
