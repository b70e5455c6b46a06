PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file of versions to hold, such as those in .ci/stacks.
STACK ?=
# The files or folders that `make test` runs. By default, all.
TESTS ?=
# The marks that `make test-all` selects, such as `not exhaustive`. By default, all tests run.
MARKS ?=
# The benchmarks that `make bench` runs, such as `reading`. By default, all.
BENCHMARKS ?=
# A commit that `make bench` compares the working tree with.
BASE ?=
# The tests start Python many times, and each would compile the package again without its bytecode.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest \
	--numprocesses=auto --maxprocesses=4 --dist=worksteal

.PHONY: demo test test-all test-integrations test-install lint bench

demo: $(VENV)/with-mnist,view
	$(BIN)/python examples/train_mnist.py --out result
	@echo "In this checkout, that is: $(BIN)/chainer-tb view result"

test: $(VENV)/with-view,test
	$(PYTEST) -m "not slow" $(TESTS)

test-all: $(VENV)/with-view,test
	$(PYTEST) -m "$(MARKS)"

test-integrations: $(VENV)/with-view,test,integrations
	unshare --map-root-user --net sh -c \
		'ip link set lo up && exec $(BIN)/python -m pytest tests/integrations/test_*.py'

# Installs the last commit as a user without Chainer would, and tests that installed copy.
test-install:
	$(PYTHON) -m venv --clear $(VENV)-plain
	$(VENV)-plain/bin/python -m pip install --quiet --no-cache-dir \
		"chainer-tb[view,pandas] @ git+file://localhost$(CURDIR)" hypothesis pytest
	$(VENV)-plain/bin/pytest --import-mode=append -o pythonpath= tests/test_without_chainer.py

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/with-bench
	BASE="$(BASE)" PYTHONDONTWRITEBYTECODE= $(BIN)/python benchmarks/run.py $(BENCHMARKS)

# Chainer builds only with an older setuptools, hence these two steps.
$(VENV)/ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "setuptools>=64,<74" wheel
	touch $@

$(VENV)/with-%: $(VENV)/ready pyproject.toml
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[chainer,$*]" \
		$(if $(STACK),--constraint $(STACK))
	touch $@
