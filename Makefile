# Each target sets up what it needs in $(VENV), at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PEERS := $(VENV)-peers
LANGGRAPH := $(VENV)-langgraph
LOWEST ?= $(VENV)-lowest
# With a hosted model configured, the demo needs no PyTorch.
MODEL := $(if $(DASHSCOPE_API_KEY)$(SNOWLAND_MODEL),graph,local)

.PHONY: demo serve test test-real test-lowest lint bench
.PRECIOUS: $(VENV)/extra-%

demo: $(VENV)/extra-$(MODEL)
	$(BIN)/snowland demo --fix

serve: $(VENV)/extra-$(MODEL) $(VENV)/extra-server
	$(BIN)/snowland serve $(ARGS)

# Many tests start a process, and each would compile the package again where no bytecode is written.
test: $(VENV)/extra-test
	$(BIN)/python -m compileall -q snowland_agent_base
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(ARGS)

# Needs Postgres, Chromium and both spaCy models; .ci/run installs them.
test-real: $(VENV)/extra-test $(VENV)/extra-local $(LANGGRAPH)/installed
	LANGGRAPH_COMMAND=$(LANGGRAPH)/bin/langgraph $(BIN)/python -m pytest -q -m real $(ARGS)

# The quick suite at the lowest versions that pyproject.toml allows of our own dependencies.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/python -m pytest -q $(ARGS)

lint: $(VENV)/extra-test $(VENV)/extra-local $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/extra-graph $(PEERS)/installed
	$(BIN)/python -m benchmarks.peers --peers $(PEERS)/bin/python $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/extra-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the package with its '$*' extra into $(VENV). The first time takes a few minutes."
	$(INSTALL) -c constraints.txt -e ".[$*]"
	@touch $@

# LangGraph's server needs older releases of gRPC and OpenTelemetry than constraints.txt pins.
$(LANGGRAPH)/installed: pyproject.toml
	$(PYTHON) -m venv $(LANGGRAPH)
	$(LANGGRAPH)/bin/python -m pip install --quiet --disable-pip-version-check -e . "langgraph-cli[inmem]==0.4.40" "langgraph-api==0.16.7"
	@touch $@

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -e ".[test]"
	@touch $@

$(PEERS)/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
