PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROTOS := $(wildcard proto/wheeltap_proto/*/*.proto)
PROTO_OUT ?= proto
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-long lint proto bench

demo: $(VENV)/.has-server
	$(BIN)/wheeltap demo

test: $(VENV)/.has-server $(VENV)/.has-test
	$(PYTEST) -m "not long"

test-long: $(VENV)/.has-server $(VENV)/.has-test
	$(PYTEST) -m long

# `make test-cluster` runs tests/hosts/test_cluster.py, and so on. These need root.
test-%: $(VENV)/.has-server $(VENV)/.has-test
	$(BIN)/pytest tests/hosts/test_$*.py $(ARGS)

lint: $(VENV)/.has-server $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: $(VENV)/.has-lint
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iproto \
		--python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) $(PROTOS)
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iproto \
		--grpc_python_out=$(PROTO_OUT) --mypy_grpc_out=quiet:$(PROTO_OUT) \
		$(shell grep -l '^service' $(PROTOS) /dev/null)

bench: bench-speed bench-payloads bench-files

# `make bench-sensors DATA=folder` runs tests/benchmarks/sensors.py, and so on.
bench-%: $(VENV)/.has-server $(VENV)/.has-test $(VENV)/.has-bench
	$(BIN)/python -m tests.benchmarks.$* $(if $(DATA),--data $(DATA)) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
