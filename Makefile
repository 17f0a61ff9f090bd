PYTHON ?= python3.15
BIN := .venv/bin
READY := .venv/.installed
DEMO_READY := .venv/.demo-installed

KERNEL_TESTS := $(addprefix tests/unit/,models learners retraining detectors checkpoint) \
	tests/integration/test_checkpoint_round_trip.py tests/fuzz/test_fuzz_checkpoint.py \
	tests/recovery/test_format_1.py::test_model_continues tests/recovery/test_format_1.py::test_monitor_continues

.PHONY: demo components test test-bounds soak fuzz lint bench lock

demo: $(DEMO_READY)
	$(BIN)/driftline demo

# Apache Kafka and Spark's Kafka connector, for tests and benchmarks. Needs Maven and Java 25.
components:
	$(PYTHON) scripts/components.py install

test: $(READY)
	$(BIN)/python -m pytest -q -n 2 $(ARGS)

# The kernels' tests again, compiled so that an index out of range raises.
test-bounds: $(READY)
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q -n 2 $(KERNEL_TESTS)

soak: $(READY)
	SOAK=1 DRIFTLINE_REQUIRE_COMPONENTS=1 $(BIN)/python -m pytest -q -rP tests/recovery/test_*_kills.py

fuzz: $(READY)
	PYTHONPATH=tests $(BIN)/python tests/fuzz/fuzz_arff.py 600
	PYTHONPATH=tests NUMBA_BOUNDSCHECK=1 $(BIN)/python tests/fuzz/fuzz_checkpoint.py 600

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks $(ARGS)

lock:
	uv pip compile --quiet --universal --upgrade --python-version 3.15 --all-extras --no-header --no-annotate pyproject.toml -o requirements.lock

# The demo needs the package and its required dependencies, at their locked versions.
$(DEMO_READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock -e .
	touch $@

$(READY): $(DEMO_READY)
	$(BIN)/python -m pip install --quiet -r requirements.lock
	touch $@
