PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
# The version in this name makes an environment of another Python version out of date.
PIP := $(BIN)/pip$(PYTHON_VERSION)
PIP_INSTALL := $(PIP) install --quiet --only-binary :all:
# The demo needs only the package, which installs much faster than the development tools.
PACKAGE_STAMP := .venv/package-installed
TOOLS_STAMP := .venv/installed

# PyTorch has its own environment, because its CUDA libraries conflict with the pinned ones.
TRAINING_BIN := .venv-training/bin
TRAINING_STAMP := .venv-training/installed

.PHONY: demo test lint train test-training

demo: $(PACKAGE_STAMP)
	$(BIN)/figureground demo --out out/demo --force

test: $(TOOLS_STAMP)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(TOOLS_STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

train: $(TRAINING_STAMP)
	$(TRAINING_BIN)/python -m training out/training $(OPTIONS)

test-training: $(TRAINING_STAMP)
	$(TRAINING_BIN)/python -m pytest training/tests

$(TRAINING_STAMP): pyproject.toml training/requirements.txt $(PIP)
	$(BIN)/python -m venv .venv-training
	$(TRAINING_BIN)/pip install --quiet --only-binary :all: -r training/requirements.txt --editable .
	touch $@

$(PACKAGE_STAMP): pyproject.toml requirements-dev.txt $(PIP)
	$(PIP_INSTALL) --constraint requirements-dev.txt --editable .
	touch $@

$(TOOLS_STAMP): pyproject.toml requirements-dev.txt $(PIP)
	$(PIP_INSTALL) --requirement requirements-dev.txt --editable .
	touch $@ $(PACKAGE_STAMP)

$(PIP):
	@$(PYTHON) --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || { \
		echo "Python $(PYTHON_VERSION) is required: run 'uv python install $(PYTHON_VERSION)', get it" \
			"from python.org, or give its path with 'make PYTHON=...'" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
