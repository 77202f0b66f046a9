PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: demo test check reference

demo: $(READY)
	@$(BIN)/python -m examples.demo

test: $(READY)
	$(BIN)/pytest -n auto

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(READY)
	$(BIN)/python -m docs.generate

bench-%: $(READY)
	@$(BIN)/python -m benchmarks.$*

bench-faults: $(READY)
	@.ci/postgres $(BIN)/python -m benchmarks.faults

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
