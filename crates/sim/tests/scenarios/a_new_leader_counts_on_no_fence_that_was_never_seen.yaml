# Replicas were asked for while the primary was cut off, and the leader changed. The new one took the fence for granted.
cluster: {mode: Replication, shards: 1, replicas: 0, valkey: 8, volumes: true}
seed: 345383
stormEnds: 70000
faults:
- {at: 8250, fault: SetLabel, value: 2}
- {at: 16000, fault: Partition, shard: 0, pod: Primary}
- {at: 22000, fault: FreezeOperator, value: 17000}
- {at: 23250, fault: SetReplicas, value: 1}
