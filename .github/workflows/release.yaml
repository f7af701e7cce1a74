name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  e2e:
    uses: ./.github/workflows/e2e.yaml

  image:
    needs: [checks, e2e]
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the workspace's version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - run: |
          image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/valkey-operator:${GITHUB_REF_NAME#v}-${{ matrix.architecture }}"
          docker build --tag "$image" .
          docker push "$image"

  plugin:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install --no-self-update
      - run: cargo build --locked --release -p kubectl-valkey
      - name: Pack the plugin
        run: tar -czf kubectl-valkey-${{ matrix.platform }}.tar.gz LICENSE -C target/release kubectl-valkey
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.platform }}", path: "kubectl-valkey-*.tar.gz"}

  publish:
    needs: [image, plugin]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: {path: assets, merge-multiple: true}
      - name: Write the krew manifest
        run: |
          edits=(-e "/^#/d" -e "s|@TAG@|$GITHUB_REF_NAME|" -e "s|@HOME@|$GITHUB_SERVER_URL/$GITHUB_REPOSITORY|")
          for archive in assets/kubectl-valkey-*.tar.gz; do
            edits+=(-e "s|@SHA256 ${archive#assets/}@|$(sha256sum "$archive" | cut -d ' ' -f 1)|")
          done
          sed "${edits[@]}" crates/plugin/krew.yaml >assets/valkey.yaml
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          image=$registry/valkey-operator:$version
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          for manifest in install compat; do
            sed "s|valkey-operator:$version|$image|" "deploy/$manifest.yaml" >"assets/$manifest.yaml"
          done
          sed -i "s|^  registry: \"\"|  registry: $registry|" deploy/chart/values.yaml
          sed -i "s|runbook_url: |&$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/|" deploy/chart/generated/alerts.yaml
          helm package deploy/chart --destination assets
          helm push "assets/valkey-operator-$version.tgz" "oci://$registry/charts"
          gh release create "$GITHUB_REF_NAME" --generate-notes assets/*
