PYTHON ?= python3
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
BIN := .venv/bin
READY := .venv/ready
PROTOC = $(BIN)/python -m grpc_tools.protoc -I protos protos/fogsieve/v1/link.proto \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1)

.PHONY: demo test check stubs dashboards test-installs test-compose test-replicas test-kubernetes chaos bench

demo: $(READY)
	$(BIN)/fogsieve demo

test: $(READY)
	$(BIN)/pytest

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	out=$$(mktemp -d) && $(call PROTOC,$$out) && \
		diff -r -x __init__.py -x __pycache__ $$out/fogsieve/v1 fogsieve/v1

stubs: $(READY)
	$(call PROTOC,.)

dashboards: $(READY)
	$(BIN)/python deploy/grafana/generate.py

test-installs test-compose test-replicas test-kubernetes: test-%: $(READY)
	$(BIN)/pytest -m deployment tests/deploy/test_$*.py

FAULTS ?= 200
SEED ?= 0
chaos: $(READY)
	$(BIN)/python -m tests.chaos $(FAULTS) $(SEED)

# FOGSIEVE_DATASETS names the folder of image sets; docs/benchmarks.md says what is in it.
BENCHMARKS ?= savings methods lessons speed cameras inbox scaling fleet backbones collecting
bench: $(READY)
	sh deploy/install -c constraints.txt -e '.[dev,bench]'
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt uv
	sh deploy/install -c constraints.txt -e '.[dev]'
	touch $@
