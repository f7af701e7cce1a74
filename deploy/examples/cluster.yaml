# Three shards, each a primary and one replica. Clients find the address and the password in the
# Secret `demo`. `kubectl explain valkeycluster.spec` describes every field.
apiVersion: valkey-operator.rs/v1alpha1
kind: ValkeyCluster
metadata:
  name: demo
spec:
  shards: 3
  replicas: 1
