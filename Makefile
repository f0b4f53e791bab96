# Each target does all of its own set-up, and needs only a C++20 compiler, Python 3.11 or later, and PyPI.
PYTHON ?= python3
VENV ?= .venv

BIN := $(abspath $(VENV))/bin
# In place and without isolation, so that a change to Python needs no build and a change to C++ a short one.
INSTALL = PATH="$(BIN):$$PATH" "$(BIN)/pip" install --quiet --no-build-isolation -Cbuild-dir=build/python --editable
CORE := pyproject.toml CMakeLists.txt $(shell find cmake src brnn_rt/binding -type f)
MODULE_FOLDERS := $(shell find brnn_rt tools -type d -not -name __pycache__)
BUILD_REQUIREMENTS := import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")

.PHONY: demo test setup environment clean

demo: $(VENV)/tools.stamp
	"$(BIN)/brnn" demo

test: setup
	"$(BIN)/pytest" $(PYTEST_FLAGS)

setup: $(VENV)/test.stamp

environment: $(VENV)/build.stamp

clean:
	rm -rf build dist .venv

$(VENV)/build.stamp: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -c '$(BUILD_REQUIREMENTS)' > $(VENV)/build-requirements.txt
	"$(BIN)/pip" install --quiet "pip>=23.1" "cmake>=3.26,<5" ninja -r $(VENV)/build-requirements.txt
	touch $@

$(VENV)/tools.stamp $(VENV)/test.stamp: $(VENV)/%.stamp: $(VENV)/build.stamp $(CORE) $(MODULE_FOLDERS)
	@echo "Building brnn_rt in $(VENV); the first time takes a few minutes."
	$(INSTALL) ".[$*]"
	touch $@
