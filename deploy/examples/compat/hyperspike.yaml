apiVersion: hyperspike.io/v1
kind: Valkey
metadata: {name: stock}
spec:
  nodes: 2
  volumePermissions: true
