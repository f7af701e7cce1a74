apiVersion: v2
name: valkey-operator
description: A Kubernetes operator for Valkey
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
