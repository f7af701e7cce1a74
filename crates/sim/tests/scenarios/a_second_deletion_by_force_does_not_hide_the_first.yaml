# A replica is deleted by force on a cut-off node, and its successor on a sound one. Much later the primary is cut off too.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
seed: 5562314
stormEnds: 200000
faults:
- {at: 3250, fault: PartitionWithKubelet, pod: Replica}
- {at: 15500, fault: ForceDeletePod, pod: Replica}
- {at: 25000, fault: ForceDeletePod, pod: Replica}
- {at: 120000, fault: PartitionWithKubelet, pod: Primary}
