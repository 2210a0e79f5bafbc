# Every target sets up what it needs, from a fresh Debian machine on.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
PACKAGES ?= g++ cmake ninja-build lld ccache python3-dev python3-venv llvm-19-dev libzstd-dev zlib1g-dev \
	libfmt-dev libxxhash-dev libdlpack-dev libgtest-dev libgmock-dev libboost-context1.81-dev libeigen3-dev libxtensor-dev \
	libxsimd-dev
TEST_PACKAGES ?= clang-19 libc++-19-dev libc++abi-19-dev pkgconf
LINT_PACKAGES ?= clang-format-19 clang-tidy-19
WHEEL_PACKAGES ?= cmake ninja-build ccache patchelf
AARCH64_PACKAGES ?= g++-aarch64-linux-gnu qemu-user mmdebstrap
MICROMAMBA ?= micromamba
WHEEL_PYTHON ?= $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || echo 3.11)

BIN := $(abspath $(VENV))/bin
CPP_FILES = $(shell find include src device python tests examples benchmarks -name '*.h' -o -name '*.cpp' -o -name '*.c' -o -name '*.cu' | grep -v /operator/)

.PHONY: setup packages installed demo demo-model test test-cpp test-example test-python test-long test-peers test-aarch64 sanitize wheel test-old-libc test-wheel bench lint lint-tools format
.NOTPARALLEL:

setup: $(VENV)/has-build
	$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=$(BUILD) \
		-Ccmake.define.TILEFOLD_TESTS=ON -Ccmake.define.TILEFOLD_LIBRARY=ON \
		-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=$(shell command -v ccache)

packages:
	scripts/install-packages $(PACKAGES)

$(BIN)/python: | packages
	$(PYTHON) -m venv $(VENV)

# Installs one of pyproject.toml's dependency groups, again only if that file's contents change.
$(VENV)/has-%: $(BIN)/python packages
	@cmp -s pyproject.toml $@ || { $(BIN)/pip install --quiet 'pip>=25.1' && \
		$(BIN)/pip install --quiet --group $* && cp pyproject.toml $@; }

demo: setup $(VENV)/has-demo
	$(BIN)/python examples/demo.py
	$(BIN)/python examples/state_space.py

demo-model: setup $(VENV)/has-models
	$(BIN)/python examples/distilgpt2.py
	$(BIN)/python examples/fine_tune.py
	$(BIN)/python examples/top_p.py
	$(BIN)/python examples/minilm.py

test: test-cpp test-example test-python

test-cpp: setup
	ctest --test-dir $(BUILD) --parallel $(shell nproc) --output-on-failure

installed: setup
	cmake --install $(BUILD) --component library --prefix $(abspath $(BUILD))/installed >/dev/null

test-example: installed
	cmake -S examples/cpp -B $(BUILD)/example -DCMAKE_PREFIX_PATH=$(abspath $(BUILD))/installed >/dev/null
	cmake --build $(BUILD)/example
	TILEFOLD_CACHE_DIR=$(BUILD)/example/cache $(BUILD)/example/channel_statistics | grep 'channel 0: 50 +- 50'

test-python: installed $(VENV)/has-test
	scripts/install-packages $(TEST_PACKAGES)
	TILEFOLD_PREFIX=$(abspath $(BUILD))/installed $(BIN)/pytest --quiet --numprocesses $(shell nproc) --dist worksteal

bench: setup $(VENV)/has-bench $(VENV)/has-models
	$(BIN)/python benchmarks/run.py --json $(BUILD)/times.json
	$(BIN)/python benchmarks/report.py $(BUILD)/times.json --chart $(BUILD)/performance.svg
	-$(BIN)/python benchmarks/run.py --draw 10
	$(BIN)/python benchmarks/programs.py
	$(BIN)/python benchmarks/window_lengths.py
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/cliffs.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/overheads.py
	$(BIN)/python benchmarks/tuning.py
	$(BIN)/python benchmarks/products.py
	-$(BIN)/python benchmarks/custom.py
	-$(BIN)/python benchmarks/gpu_instructions.py
	-$(BIN)/python benchmarks/gpu_host_time.py
	$(BIN)/python benchmarks/dask_statistics.py
	$(BIN)/python benchmarks/labelled.py
	$(BIN)/python benchmarks/torch_models.py
	$(BIN)/python benchmarks/emitted.py
	cmake --build $(BUILD) --target cpp_peers && $(BUILD)/cpp_peers
	$(BUILD)/solver_benchmark

test-long: setup $(VENV)/has-test
	TILEFOLD_TEST_CASES=60 $(BIN)/pytest --quiet --numprocesses $(shell nproc) tests/python/test_opinfo.py
	TILEFOLD_TEST_CASES=600 $(BIN)/pytest --quiet --numprocesses $(shell nproc) tests/python/test_grad.py
	TILEFOLD_TEST_CASES=12 $(BIN)/pytest --quiet --numprocesses $(shell nproc) tests/python/test_pandas.py \
		tests/python/test_xarray_properties.py

test-peers: setup $(VENV)/has-test $(VENV)/has-bench
	$(BIN)/python scripts/peer_tests.py

sanitize: sanitize-address sanitize-thread

sanitize-%: packages
	cmake -S . -B $(BUILD)/$@ -G Ninja -DTILEFOLD_TESTS=ON -DTILEFOLD_LIBRARY=OFF -DTILEFOLD_SANITIZE=$*
	cmake --build $(BUILD)/$@ --target tilefold_tests
	ctest --test-dir $(BUILD)/$@ --parallel $(shell nproc) --output-on-failure -R '^(units|cpu)$$'

test-aarch64: setup
	scripts/install-packages $(AARCH64_PACKAGES)
	scripts/check-aarch64 $(BIN)/python $(BUILD)/aarch64

TOOLCHAIN := $(abspath $(BUILD))/conda/toolchain
WHEEL_ENV := $(abspath $(BUILD))/conda/python-$(WHEEL_PYTHON)
WHEEL = dist/tilefold-*-cp$(subst .,,$(WHEEL_PYTHON))-manylinux_2_28_x86_64.whl

$(TOOLCHAIN)/conda-meta/history: packaging/toolchain.yml
	$(MICROMAMBA) create --quiet --yes --prefix $(TOOLCHAIN) --file $<

# conda-forge's Python, unlike the system's, also runs on the toolchain's C library.
$(WHEEL_ENV)/bin/python:
	$(MICROMAMBA) create --quiet --yes --prefix $(WHEEL_ENV) --channel conda-forge \
		$(if $(filter %t,$(WHEEL_PYTHON)),python-freethreading,python)=$(WHEEL_PYTHON:t=) 'pip>=25.1' libstdcxx

wheel: $(TOOLCHAIN)/conda-meta/history $(WHEEL_ENV)/bin/python
	scripts/install-packages $(WHEEL_PACKAGES)
	$(WHEEL_ENV)/bin/python -m pip install --quiet --group wheel
	rm -f $(WHEEL)
	$(WHEEL_ENV)/bin/python scripts/build_wheel.py $(TOOLCHAIN) $(BUILD)/wheel dist

test-old-libc: wheel
	$(WHEEL_ENV)/bin/python scripts/check_old_libc.py $(TOOLCHAIN) $(WHEEL)

test-wheel: test-old-libc $(VENV)/has-test
	$(BIN)/python scripts/check_wheel.py $(WHEEL)

lint-tools: $(VENV)/has-lint
	scripts/install-packages $(LINT_PACKAGES)

lint: setup lint-tools $(VENV)/has-test
	@clang-format-19 --dry-run --Werror $(CPP_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	cp $(BUILD)/python/_core.pyi python/tilefold/
	$(BIN)/mypy
	$(BIN)/python scripts/check_folders.py
	@$(BIN)/python scripts/tidy.py $(BUILD) $(VENV)/tidy-stamps $(filter %.cpp,$(CPP_FILES))

format: lint-tools
	@clang-format-19 -i $(CPP_FILES)
	$(BIN)/ruff format
