PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-integrations lint bench

demo: $(VENV)/with-mnist $(VENV)/with-view
	$(BIN)/python examples/train_mnist.py --out result
	@echo "In this checkout, that is: $(BIN)/chainer-tb view result"

test: $(VENV)/with-view $(VENV)/with-test
	$(BIN)/python -m pytest

test-integrations: $(VENV)/with-view $(VENV)/with-test $(VENV)/with-integrations
	unshare --map-root-user --net sh -c \
		'ip link set lo up && exec $(BIN)/python -m pytest tests/integrations/test_*.py'

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/with-mnist
	$(BIN)/python benchmarks/run.py

# Chainer builds only with an older setuptools, hence these two steps.
$(VENV)/ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "setuptools>=64,<74" wheel
	touch $@

$(VENV)/with-%: $(VENV)/ready pyproject.toml
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[$*]"
	touch $@
