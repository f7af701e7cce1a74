# Its agent can tell nobody that it lives.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}
stormEnds: 20000
knownLimit: StalledServer
faults:
- {at: 5000, fault: StallServer, value: 8000}
- {at: 5000, fault: Partition}
