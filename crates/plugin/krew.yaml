# The release workflow fills in what stands between at signs, and publishes this as valkey.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: valkey
spec:
  version: "@TAG@"
  homepage: "@HOME@"
  shortDescription: Inspect and operate valkey-operator clusters
  description: |
    Shows the state and the load of the Valkey clusters that valkey-operator
    runs, opens valkey-cli on them, says what a change would do, and requests
    switchovers, restarts, backups and restores.
  caveats: |
    Keep this plugin at the version of the operator.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: "@HOME@/releases/download/@TAG@/kubectl-valkey-linux-amd64.tar.gz"
      sha256: "@SHA256 kubectl-valkey-linux-amd64.tar.gz@"
      bin: kubectl-valkey
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: "@HOME@/releases/download/@TAG@/kubectl-valkey-linux-arm64.tar.gz"
      sha256: "@SHA256 kubectl-valkey-linux-arm64.tar.gz@"
      bin: kubectl-valkey
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: "@HOME@/releases/download/@TAG@/kubectl-valkey-darwin-arm64.tar.gz"
      sha256: "@SHA256 kubectl-valkey-darwin-arm64.tar.gz@"
      bin: kubectl-valkey
