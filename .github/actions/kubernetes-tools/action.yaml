name: Kubernetes tools
description: Installs the pinned kubectl, kind and minikube over the runner's own, with the commands that the xtask gives users.

runs:
  using: composite
  steps:
    - shell: bash
      run: curl -fLo /tmp/kubectl https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubectl && sudo install /tmp/kubectl /usr/local/bin/
    - shell: bash
      run: curl -fLo /tmp/kind https://kind.sigs.k8s.io/dl/v0.31.0/kind-linux-amd64 && sudo install /tmp/kind /usr/local/bin/
    - shell: bash
      run: curl -fLo /tmp/minikube https://github.com/kubernetes/minikube/releases/download/v1.38.1/minikube-linux-amd64 && sudo install /tmp/minikube /usr/local/bin/
    - name: Install the shell of the suites' images
      shell: bash
      run: sudo apt-get install --yes busybox-static
    - name: Check that they come first in PATH
      shell: bash
      run: for program in kubectl kind minikube; do test "$(command -v "$program")" = "/usr/local/bin/$program"; done
