# Each target sets up what it needs in $(VENV), at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PEERS := $(VENV)-peers
# With a hosted model configured, the demo needs no PyTorch.
MODEL := $(if $(DASHSCOPE_API_KEY)$(SNOWLAND_MODEL),graph,local)

.PHONY: demo serve test test-real lint bench
.PRECIOUS: $(VENV)/extra-%

demo: $(VENV)/extra-$(MODEL)
	$(BIN)/snowland demo

serve: $(VENV)/extra-$(MODEL) $(VENV)/extra-server
	$(BIN)/snowland serve $(ARGS)

test: $(VENV)/extra-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(ARGS)

# Needs Postgres, Chromium and both spaCy models; .ci/run installs them.
test-real: $(VENV)/extra-test $(VENV)/extra-local
	$(BIN)/python -m pytest -q -m real $(ARGS)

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

$(PEERS)/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
