name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lint:
    runs-on: ubuntu-24.04
    # Without the toolkit, clang-tidy would skip the CUDA code.
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 30
    steps:
      - name: Install Git, so that the checkout is a repository
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends git make
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - run: make lint CMAKE_ARGS=-DCRIA_CUDA=ON
      - uses: docker://rhysd/actionlint:1.7.12

  cpu:
    name: Build and test with no CUDA compiler
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make test CMAKE_ARGS=-DCRIA_WERROR=ON
        env:
          CRIA_REQUIRE_MODEL: 1
          CRIA_SLOW_TESTS: 1
      - run: make test-package

  sanitizers:
    name: AddressSanitizer, UndefinedBehaviorSanitizer and ThreadSanitizer
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make --keep-going test-sanitized test-threads

  newer:
    name: Debian 13, and conda-forge's newest libraries
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make --keep-going test-newer

  cuda:
    name: Build for sm_80 to sm_120, test on the CPU
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 60
    env:
      CUDAARCHS: 80;86;89;90;100;120
    steps:
      - uses: actions/checkout@v4
      - run: make test CMAKE_ARGS='-DCRIA_CUDA=ON -DCRIA_WERROR=ON'

  gpu:
    name: Test on a GPU under compute-sanitizer
    # Opt in by setting the repository variable CRIA_GPU_RUNNER to true. Pull requests stay off
    # the runner, since they would run anyone's code on it.
    if: vars.CRIA_GPU_RUNNER == 'true' && github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    env:
      CRIA_REQUIRE_CUDA: 1
    steps:
      - uses: actions/checkout@v4
      - run: make test CMAKE_ARGS='-DCRIA_CUDA=ON -DCRIA_WERROR=ON'
      - run: make test GPU_LAUNCHER='compute-sanitizer --target-processes all --error-exitcode 1'
