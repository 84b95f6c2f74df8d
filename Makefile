PYTHON ?= python3
VENV := .venv
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
unexport PYTHONDONTWRITEBYTECODE # or every service that a test starts compiles its code again
BIN := $(VENV)/bin
READY := $(VENV)/ready
PROTOC = $(BIN)/python -m grpc_tools.protoc -I protos protos/fogsieve/v1/link.proto \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1)

MAKEFLAGS += --no-print-directory

.PHONY: demo programs test test-long test-pythons check check-pages stubs dashboards chaos bench \
	test-installs test-compose test-replicas test-kubernetes

demo: $(READY)
	$(BIN)/fogsieve demo

# The servers and tools that tests run. The folder's name is in tests/needs.py too.
PROGRAMS := mediamtx=1.17 mosquitto=2.0 openssl=3 postgresql=17
PROGRAMS += $(if $(filter Linux,$(shell uname)),strace)
programs: $(VENV)/programs/ready
$(VENV)/programs/ready: Makefile | $(READY)
	$(BIN)/python .ci/conda-install $(VIRTUAL_ENV)/programs $(PROGRAMS)
	touch $@

# Without the programs the other tests still run, and the skipped ones are named.
WORKERS ?= 2
test: MARKS := not deployment and not long
test-long: MARKS := long
test test-long: $(READY)
	-$(MAKE) programs
	$(BIN)/pytest -n $(WORKERS) --dist loadfile -m '$(MARKS)' $(TESTS)

# The oldest and the newest Python that pyproject.toml claims, and the tests that lean on libraries.
PYTHONS ?= 3.11 3.14
LIBRARY_TESTS := tests/fogsieve tests/server_service tests/formats tests/fogsieve_cli/collect \
	tests/fog_service/cameras tests/fog_service/classifier tests/fog_service/events \
	tests/fog_service/features tests/fog_service/uploads \
	tests/fog_service/test_private_authority.py
test-pythons: $(addprefix test-python-,$(PYTHONS))
test-python-%: $(READY)
	$(BIN)/python .ci/conda-install $(VIRTUAL_ENV)/python-$* python=$*
	UV_COMPILE_BYTECODE=0 $(MAKE) test TESTS='$(LIBRARY_TESTS)' \
		PYTHON=$(VENV)/python-$*/bin/python VENV=$(VENV)/venv-$*

# The pages' JavaScript is served as it is written. These only check it.
JS_TOOLS := $(VENV)/js-tools
NODE_MODULES := $(JS_TOOLS)/lib/node_modules
$(JS_TOOLS)/ready: Makefile | $(READY)
	$(BIN)/python .ci/conda-install $(abspath $(JS_TOOLS)) eslint=10 typescript=5.9
	touch $@
check-pages: $(JS_TOOLS)/ready
	$(JS_TOOLS)/bin/node $(NODE_MODULES)/eslint/bin/eslint.js */api/page fogsieve/service/shared
	$(JS_TOOLS)/bin/node $(NODE_MODULES)/typescript/bin/tsc

check: $(READY) check-pages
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

test-compose: programs
test-installs test-compose test-replicas test-kubernetes: test-%: $(READY)
	$(BIN)/pytest -m deployment tests/deploy/test_$**.py

FAULTS ?= 200
SEED ?= 0
chaos: $(READY)
	$(BIN)/python -m tests.chaos $(FAULTS) $(SEED)

# FOGSIEVE_DATASETS names the folder of image sets; docs/benchmarks.md says what is in it.
BENCHMARKS ?= savings methods lessons ablation speed cameras regions counting history inbox scaling \
	fleet backbones collecting
bench: $(READY)
	sh deploy/install -c constraints.txt -e '.[dev,bench]'
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt uv
	sh deploy/install -c constraints.txt -e '.[dev]'
	touch $@
