PYTHON ?= python3
BIN := .conda/bin
READY := .conda/.ready

.PHONY: env demo lint quick test
env: $(READY)

$(READY): environment.yml setup.py
	$(PYTHON) -m venv .bootstrap
	.bootstrap/bin/pip install --quiet "py-rattler>=0.20" pyyaml
	.bootstrap/bin/python tools/create_env.py environment.yml .conda
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	@# Unlike conda, rattler compiles no bytecode, and then every start takes seconds longer.
	-$(BIN)/python -m compileall -qq -j0 -x '/tests?/' .conda/lib/python3.??
	touch $@

demo: $(READY)
	$(BIN)/speckdet demo --output runs/demo

# One process per core, each with one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: lint
	$(PYTEST) -m "not trains"

test: lint
	$(PYTEST)
