PYTHON ?= python3
# Whose builds to install: cpu, cuda, or auto for cuda wherever there is an NVIDIA driver.
# It is remembered.
DEVICE ?= $(or $(patsubst .conda/.ready-%,%,$(wildcard .conda/.ready-*)),auto)
BIN := .conda/bin
READY := .conda/.ready-$(DEVICE)

.PHONY: env demo gpu-check lint lowest pytest quick test
env: $(READY)

$(READY): environment.yml environment-cuda.yml setup.py
	$(PYTHON) -m venv .bootstrap
	.bootstrap/bin/pip install --quiet "py-rattler>=0.20" pyyaml
	.bootstrap/bin/python tools/create_env.py --device $(DEVICE) .conda
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	@# Unlike conda, rattler compiles no bytecode, and then every start takes seconds longer.
	-$(BIN)/python -m compileall -qq -j0 -x '/tests?/' .conda/lib/python3.??
	rm -f .conda/.ready-*
	touch $@

demo: $(READY)
	$(BIN)/speckdet demo --output runs/demo

# PARTS="steps scene" runs only those.
gpu-check: $(READY)
	$(BIN)/python benchmarks/gpu_check.py runs/gpu-check $(PARTS)

# Running models on the oldest versions that setup.py allows, and then on some later runtimes.
LOWEST := build/lowest
RUNTIMES ?= 1.22.0 1.30.0
UV_INSTALL := .bootstrap/bin/uv pip install --quiet --python $(LOWEST)
CHECK_VERSIONS := PYTHONPATH=projects $(LOWEST)/bin/python tools/check_versions.py $(LOWEST)/*.onnx
lowest: $(READY)
	.bootstrap/bin/pip install --quiet uv
	.bootstrap/bin/uv venv --quiet --clear --python 3.11 $(LOWEST)
	$(UV_INSTALL) --resolution lowest-direct --requirements setup.py
	$(BIN)/speckdet export urban-trees --output $(LOWEST)/points.onnx
	$(BIN)/speckdet export tests/files/stored/specknet-oriented-2.safetensors --output $(LOWEST)/oriented.onnx
	$(CHECK_VERSIONS)
	for version in $(RUNTIMES); do $(UV_INSTALL) onnxruntime==$$version && $(CHECK_VERSIONS) || exit 1; done

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# One process per core, each with one thread. If they could not keep their bytecode, each process
# would compile the source and the tests anew.
pytest: $(READY)
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal -m "$(MARKS)"

# Side by side, since mypy uses only one core.
quick: $(READY)
	$(MAKE) --no-print-directory -j2 lint pytest MARKS="not trains and not slow"

test: $(READY)
	$(MAKE) --no-print-directory -j2 lint pytest
