# Each target sets up what it needs in .venv, given Python 3.11+ and a C++17 compiler.
# docs/building.md describes them. ARGS goes to pytest or to the script behind a target.

PYTHON ?= python3
PY := .venv/bin/python
INSTALL := $(PY) -m pip install --quiet --disable-pip-version-check --no-compile
# Folders are listed too, so that removing a file also rebuilds.
NATIVE := setup.py $(wildcard src/popm/_backend/*.pyx) $(shell find cpp)

.PHONY: build demo test bench lint wheel check-wheels sanitize processors endurance clean
.NOTPARALLEL:

build: .venv/has-popm

demo: build .venv/has-demo
	$(PY) examples/demo.py
	$(PY) -m popm.experiments

test: build .venv/has-test
	$(PY) -m pytest -n 2 --dist worksteal $(ARGS)

bench: build .venv/has-bench .venv/tried-peers
	$(PY) -m pytest benchmarks/test_reference.py $(ARGS)

lint: .venv/has-lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy

wheel: .venv/has-wheel
	$(PY) tools/wheels.py

check-wheels: .venv/has-wheel
	$(PY) tools/check_wheels.py $(ARGS)

sanitize: build .venv/has-test
	$(PY) tools/sanitize.py $(ARGS)

processors: build
	$(PY) tools/processors.py $(ARGS)

# Other threads' heaps, and Arrow's, keep freed pages, which would pass for a leak.
endurance: build
	MALLOC_ARENA_MAX=1 ARROW_DEFAULT_MEMORY_POOL=system $(PY) tools/endurance.py $(ARGS)

clean:
	rm -rf build dist wheelhouse src/*.egg-info src/popm/_backend/*.so .venv/has-popm

.venv/ready:
	@$(PYTHON) -c 'import sys; sys.exit("popm needs Python 3.11+: try make PYTHON=python3.12" \
		if sys.version_info < (3, 11) else 0)'
	test -x $(PY) || $(PYTHON) -m venv .venv
	$(INSTALL) 'pip>=25.3'
	@touch $@

# One dependency group of pyproject.toml.
.venv/has-%: pyproject.toml .venv/ready
	$(INSTALL) --group $*
	@touch $@

.venv/has-popm: .venv/has-build $(NATIVE)
	$(INSTALL) --no-build-isolation --editable .
	@touch $@

.venv/tried-peers: pyproject.toml .venv/ready
	$(INSTALL) --only-binary :all: --group optional-peers || echo "Going on without optional peers."
	@touch $@
