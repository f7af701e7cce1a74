# Volumes are added and `replicas` goes to 0. The primary, which has its volume, is evicted in the instant between the
# resize and the deletion of its replica, which has none.
cluster: {mode: Cluster, shards: 4, replicas: 1, valkey: 9, volumes: false}
seed: 77
jitter: true
stormEnds: 79750
knownLimit: EvictionDuringRemoval
faults:
- {at: 13500, fault: AddPersistence}
- {at: 14000, fault: Switchover, shard: 1, pod: Primary}
- {at: 26250, fault: SetReplicas, value: 0}
- {at: 32750, fault: Evict, shard: 0, pod: Primary}
