# The smaller shard's budget let the primary be evicted, and it switched over to a replica whose PVC was being deleted.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 479830
jitter: true
stormEnds: 57250
faults:
- {at: 8750, fault: SlowGossip, value: 27}
- {at: 12500, fault: Evict, shard: 0, pod: Primary}
- {at: 19000, fault: Rebuild, shard: 0, pod: Replica}
- {at: 27250, fault: Evict, shard: 0, pod: Replica}
- {at: 32500, fault: SetReplicas, value: 0}
- {at: 33250, fault: Rebuild, shard: 0, pod: Primary}
- {at: 36500, fault: Evict, shard: 0, pod: Primary}
