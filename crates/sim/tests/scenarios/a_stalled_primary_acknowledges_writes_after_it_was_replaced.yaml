# The process stalls for longer than the node timeout, and its replica is elected.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}
stormEnds: 20000
knownLimit: StalledServer
faults:
- {at: 5000, fault: StallServer, shard: 0, pod: Primary, value: 8000}
