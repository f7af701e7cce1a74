# The operator reads the old primary after the switchover and the new one before it. Detached, the old one would miss writes.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 6605786
jitter: true
stormEnds: 33000
faults:
- {at: 7750, fault: SetReplicas, value: 1}
- {at: 16500, fault: Switchover, shard: 0, pod: Replica}
- {at: 18500, fault: Evict, shard: 0, pod: Primary}
