# The front door. CMake does the building; the scripts in tools/dev/ do the rest.

PROMPT ?= Once upon a time,
FUZZ_SECONDS ?= 600

# These reach the recipes as environment variables, unexpanded, so quotes and $ stay text.
override PROMPT := $(value PROMPT)
override MODEL := $(value MODEL)
export PROMPT MODEL

.PHONY: help run test test-package test-simulated test-sanitized test-threads test-newer
.PHONY: test-python test-debian test-conda fuzz package wheel lint format bench gpu-bundle build configure clean
.NOTPARALLEL:

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' Makefile

run: configure ## Continue a prompt; PROMPT='text' MODEL=folder-or-hub-name
	@cmake --build build --target cria-cli
	@build/bin/cria generate $${MODEL:+-m "$$MODEL"} --max-tokens 96 -- "$$PROMPT"

test: build ## Run the tests; GPU_LAUNCHER='command' wraps those that need a GPU
	@tools/dev/install_test_clients.sh
	@tools/dev/test.sh $(GPU_LAUNCHER)

test-package: build ## Build and run a program against the packages, and through FetchContent
	@tools/dev/check_package.sh build

test-python: wheel ## Install the wheel in a fresh environment, and test it; GPU_LAUNCHER as above
	@tools/dev/check_wheel.sh dist $(GPU_LAUNCHER)

test-simulated: build ## Test as sm_89 too, and check the kernels' counts; GPU_LAUNCHER=path/to/ptxsim
	@tools/dev/install_test_clients.sh
	@tools/dev/test_simulated.sh $(GPU_LAUNCHER)

test-sanitized: configure ## Run the CPU's tests under AddressSanitizer and UndefinedBehaviorSanitizer
	@tools/dev/install_packages.sh tools/dev/sanitize_packages.txt
	@tools/dev/install_test_clients.sh
	@cmake --preset sanitize
	@cmake --build build-sanitize
	@ctest --preset sanitize --parallel $$(nproc)

test-threads: configure ## Run the engine's tests under ThreadSanitizer
	@cmake --preset threads
	@cmake --build build-threads --target cria-engine-tests
	@build-threads/bin/cria-engine-tests --gtest_brief=1 --gtest_filter='Running.*/cpu:CApi.*:Wakeups.*:Ranks.*'

test-newer: test-debian test-conda ## Try newer compilers and libraries, with the next two

test-debian: ## Do `make run` and `make test` in a fresh Debian 13 root; KEEP=folder reuses one
	@tools/dev/test_debian.sh $(KEEP)

test-conda: ## Build against conda-forge's newest libraries with g++ 13; needs micromamba
	@tools/dev/test_conda.sh $(CMAKE_ARGS)

fuzz: ## Fuzz each parser for FUZZ_SECONDS=600; FUZZERS='names' narrows it
	@tools/dev/install_packages.sh tools/dev/packages.txt
	@tools/dev/install_packages.sh tests/fuzz/packages.txt
	@cmake --preset fuzz $(CMAKE_ARGS)
	@tests/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZERS)

package: configure ## Build .deb and .tar.gz packages for every supported GPU into build-package/
	@cmake --preset package $(CMAKE_ARGS)
	@cmake --build build-package --target package

wheel: build ## Pack the build as a Python wheel, into dist/
	@rm -rf dist
	@tools/python/build_wheel.sh build dist

lint: configure ## Check formatting and run the linters; FILES='paths' narrows it
	@tools/dev/lint.sh check $(FILES)

format: ## Rewrite C++, CUDA and Python in the project's style; FILES='paths' narrows it
	@tools/dev/lint.sh format $(FILES)

bench: configure ## Run the benchmarks; ARGS='flags of cria-bench'
	@cmake --build build --target cria-bench
	@build/bin/cria-bench $(ARGS)

gpu-bundle: build ## Pack the tests and benchmarks into gpu-bundle/, for a GPU host with no network
	@tools/dev/gpu_bundle/pack.sh build gpu-bundle

build: configure ## Build everything into build/bin; CMAKE_ARGS='-D...' works with every target
	@cmake --build build

# Runs every time, so that a newly installed CUDA compiler is noticed.
configure:
	@tools/dev/install_packages.sh tools/dev/packages.txt
	@cmake --preset default $(CMAKE_ARGS)

clean: ## Remove what was built; downloaded models stay
	rm -rf build build-conda build-cpu build-fuzz build-package build-sanitize build-threads dist gpu-bundle
