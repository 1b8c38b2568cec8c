PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WORKERS ?= 4
RUNS ?= 500

.PHONY: demo test quick lint soak bench test-job lab

demo: lab ## Play an install on a real API server and watch the Job work
	@$(BIN)/python -m tests.lab.demo

test: lab ## Every test that needs no kubelet
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

quick: $(VENV)/installed ## The tests that need no API server
	$(BIN)/pytest -n 2 --dist worksteal -m "not cluster" $(ARGS)

lint: $(VENV)/installed ## ruff, strict mypy and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

soak: lab ## RUNS runs under seeded random faults
	$(BIN)/python -m tests.lab.soak --runs $(RUNS) --parallel $(WORKERS) $(ARGS)

bench: lab ## Against kubectl, and against aztp if AZTP_BIN names a build
	$(BIN)/python -m tests.lab.bench $(ARGS)

# Taken from the command line only: a KUBECONFIG that happens to be exported must not pick the cluster.
test-job: $(VENV)/installed ## The image as a real Job: make test-job KUBECONFIG=... IMAGE=...
	@test "$(origin KUBECONFIG)" = "command line" -a -n "$(IMAGE)" || \
		{ echo "usage: make test-job KUBECONFIG=<a disposable cluster> IMAGE=<the image, as its nodes know it>"; exit 1; }
	$(BIN)/pytest tests/job --job-kubeconfig="$(KUBECONFIG)" --job-image="$(IMAGE)" $(ARGS)

lab: $(VENV)/installed
	@$(BIN)/python -m tests.lab.binaries

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
