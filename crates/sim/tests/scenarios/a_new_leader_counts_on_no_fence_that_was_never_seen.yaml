# Replicas were asked for while the primary was cut off, and the leader changed. The new one took the fence for granted.
cluster: {mode: Replication, shards: 1, replicas: 0, valkey: 8, volumes: true}
seed: 2
jitter: true
stormEnds: 70000
faults:
- {at: 8250, fault: SetLabel, value: 2}
- {at: 15500, fault: Partition, shard: 0, pod: Primary}
- {at: 21500, fault: FreezeOperator, value: 17000}
- {at: 22250, fault: SetReplicas, value: 1}
