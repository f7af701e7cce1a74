# A replica is cut off, deleted by force and replaced. Then the primary is cut off too, on the side where that replica still runs.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
seed: 5562314
jitter: false
stormEnds: 35500
faults:
- {at: 3250, fault: PartitionWithKubelet, shard: 0, pod: Replica}
- {at: 15500, fault: ForceDeletePod, shard: 0, pod: Replica}
- {at: 21500, fault: PartitionWithKubelet, shard: 0, pod: Primary}
