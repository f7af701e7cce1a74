name: End to end

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: e2e-${{ github.ref }}
  cancel-in-progress: true

jobs:
  demo:
    name: The README's first command on ${{ matrix.provider }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # With Docker running, kind is what the command chooses by itself.
          - {provider: kind, demo: cargo xtask demo, create: kind create cluster --image kindest/node:v1.34.3, context: kind-kind}
          - {provider: minikube, demo: cargo xtask demo --provider minikube, create: minikube start --kubernetes-version v1.34.3, context: minikube}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/kubernetes-tools
      - run: rustup toolchain install --no-self-update
      - run: ${{ matrix.demo }}
      - run: cargo xtask undeploy

      - name: On a cluster that the user already has
        run: |
          ${{ matrix.create }}
          cargo xtask demo --context ${{ matrix.context }}
          kubectl delete valkeycluster demo
          cargo xtask undeploy --context ${{ matrix.context }}

      - name: Allow enough file watches for several nodes
        run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - name: With volumes on several nodes
        run: |
          cargo xtask deploy --provider ${{ matrix.provider }} --nodes 2
          cargo xtask kubectl apply -f - <<'MANIFEST'
          apiVersion: valkey-operator.rs/v1alpha1
          kind: ValkeyCluster
          metadata: {name: stored}
          spec: {shards: 1, replicas: 1, persistence: {size: 1Gi}, scheduling: {spread: RequireNodes}}
          MANIFEST
          cargo xtask kubectl wait --for=condition=Ready --timeout=5m valkeycluster/stored

  short-tier:
    name: The short tier on kind, with Kubernetes ${{ matrix.kubernetes }}
    strategy:
      fail-fast: false
      matrix:
        # The oldest that the chart allows, and the default.
        kubernetes: [1.30.13, 1.34.3]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/kubernetes-tools
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install --no-self-update
      - uses: Swatinem/rust-cache@v2
      - name: Allow enough file watches for several nodes
        run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - run: cargo xtask e2e --provider kind --kubernetes ${{ matrix.kubernetes }}
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: e2e-artifacts-${{ matrix.kubernetes }}
          path: target/e2e
