# A replica is deleted by force on a cut-off node, and replicas is lowered. Much later the primary is cut off too.
cluster: {mode: Replication, shards: 1, replicas: 2, valkey: 9, volumes: false}
seed: 1
stormEnds: 180000
faults:
- {at: 3250, fault: PartitionWithKubelet, pod: LastReplica}
- {at: 55000, fault: ForceDeletePod, pod: LastReplica}
- {at: 70000, fault: SetReplicas, value: 1}
- {at: 120000, fault: PartitionWithKubelet, pod: Primary}
