apiVersion: valkey.io/v1alpha1
kind: ValkeyCluster
metadata: {name: baskets}
spec:
  image: valkey/valkey:9.0.3
  shards: 1
  replicas: 1
