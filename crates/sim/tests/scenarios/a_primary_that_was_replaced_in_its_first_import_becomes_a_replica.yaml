# A primary lost power while it imported its first slots, and came back before its replacement. It had only its markers,
# and kept them for ever.
cluster: {mode: Cluster, shards: 2, replicas: 2, valkey: 8, volumes: true}
seed: 97
jitter: true
stormEnds: 52750
faults:
- {at: 8750, fault: Evict, shard: 1, pod: Primary}
- {at: 10250, fault: SetShards, value: 4}
- {at: 16500, fault: PowerOff, shard: 6, pod: Primary}
- {at: 21000, fault: FreezeOperator, value: 1082}
- {at: 49250, fault: Hibernate}
