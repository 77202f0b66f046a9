PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed
WITH_TORCH := .venv/installed-train
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-all check reference

demo: $(READY)
	@$(BIN)/python -m examples.demo

test: $(READY)
	$(BIN)/pytest -n auto --dist loadfile -m "not slow"

test-all: test
	$(BIN)/pytest -n auto --dist worksteal -m slow

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(READY)
	$(BIN)/python -m docs.generate

bench-%: $(READY)
	@$(BIN)/python -m benchmarks.$*

bench-faults bench-speed: bench-%: $(READY)
	@.ci/postgres $(BIN)/python -m benchmarks.$*

# By default glibc gives large blocks back at once, and each step pays to map them again.
bench-train: $(WITH_TORCH)
	@MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000 $(BIN)/python -m benchmarks.train

$(WITH_TORCH): $(READY)
	$(INSTALL) -e '.[train]'
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[dev]'
	touch $@
