PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow bench lint install

demo: install
	$(BIN)/fedcsi run demo

# The workers share the cores, so torch's idle threads must sleep and not spin.
test: .venv/dev-installed
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

test-slow: .venv/dev-installed
	$(BIN)/pytest -m slow

# About 25 minutes on two quiet cores. With DATA, a folder of benchmark sets, accuracy is measured too.
bench: install
	set -e; for name in commands generators files steps rounds recipe scale sweep flower engines; do \
		$(BIN)/python benchmarks/$$name.py; done
ifdef DATA
	set -e; for name in atc baselines eigen; do $(BIN)/python benchmarks/$$name.py "$(DATA)"; done
	$(BIN)/python benchmarks/networks.py
	$(BIN)/python benchmarks/online.py
endif

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# torch goes first, so that no other package picks its version.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
