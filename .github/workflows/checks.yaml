name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    # Debian 12, whose backports have the oldest Valkey under test.
    container: rust:1.95-bookworm
    timeout-minutes: 45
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
