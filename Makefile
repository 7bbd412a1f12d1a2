PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check lowest bench

demo: .venv/.with-serve
	@$(BIN)/corate demo

# The tests start many processes, and each would compile the source again where Python may not write bytecode.
test: .venv/.with-test
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

# Nothing is skipped, given PostgreSQL, Chromium and Java.
check: .venv/.with-check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MAKE) test

# The demo and the guides, on the lowest version of each dependency that pyproject.toml allows.
lowest: .venv-lowest/.installed
	.venv-lowest/bin/corate demo
	.venv-lowest/bin/python -m pytest tests/test_guides.py

bench: .venv/.with-serve
	$(BIN)/python -m benchmarks $(JOBS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "corate needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

.venv-lowest/.installed: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) .ci/lowest.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install --quiet --constraint .venv-lowest/constraints.txt \
		--editable '.[excel,postgres,serve]' pytest
	@touch $@
