name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    # Debian 12, whose backports have the oldest Valkey under test.
    container: rust:1.95.0-bookworm
    timeout-minutes: 30
    env:
      CARGO_TARGET_DIR: target
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install --no-self-update
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run --no-e2e

  dockerfile:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag valkey-operator .
      - run: docker run --rm valkey-operator --version

  cross-build:
    name: An amd64 image from an arm64 machine
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install --no-self-update
      - run: cargo xtask image --architecture amd64
      - run: readelf --file-header target/image/programs-amd64/valkey-agent | grep X86-64
