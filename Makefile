# Each target builds the environment it needs in .venv, at the versions in requirements.lock.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable

unexport PYTHONDONTWRITEBYTECODE # or each process that a test starts would compile gmaild again

.PHONY: demo test lint live histories growth bench lock

demo: .venv/has-gmaild
	$(BIN)/gmaild demo $(ARGS)

test: .venv/has-test # more workers than two cores, since many tests wait on another process
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: .venv/has-lint .ci/js/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict gmaild
	$(BIN)/lint-imports --no-cache
	.ci/js/check

live: .venv/has-test # against a real Google account: see docs/live-test.md
	@$(BIN)/python -m tests.live --config "$(CONFIG)" --mailbox "$(MAILBOX)" --writer "$(WRITER)" $(ARGS)

histories: .venv/has-test
	$(BIN)/python -m tests.sync.test_random_histories $(or $(CRASHES),1000)

growth: .venv/has-test
	AT_LENGTH=1 $(BIN)/pytest --numprocesses auto tests/mail/test_growth.py $(ARGS)

bench: .venv/has-test .venv/has-bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

.ci/js/node_modules: .ci/js/package-lock.json
	cd .ci/js && npm ci --silent

.tools/lieer: # for the comparison in `make bench`; needs libnotmuch-dev
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet lieer==1.6 || (rm -r $@; false)

lock: # needs uv
	uv pip compile --quiet --universal --all-extras --no-header --no-annotate --python-version 3.11 \
		--output-file requirements.lock pyproject.toml

.venv/has-gmaild: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gmaild needs Python 3.11 or later: try make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/has-%: .venv/has-gmaild
	$(INSTALL) '.[$*]'
	@touch $@
