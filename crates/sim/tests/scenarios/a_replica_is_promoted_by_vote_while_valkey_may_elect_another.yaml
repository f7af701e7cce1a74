# The operator promotes one of two replicas just as Valkey is about to elect the other, and a partition parts them.
cluster: {mode: Cluster, shards: 5, replicas: 2, valkey: 9, volumes: true}
seed: 48
jitter: true
stormEnds: 51750
faults:
- {at: 35000, fault: CrashAfterSync, shard: 2, pod: Primary}
- {at: 40500, fault: DeletePod, shard: 4, pod: Primary}
- {at: 44500, fault: KillContainer, shard: 1, pod: Primary}
- {at: 46750, fault: PartitionWithKubelet, shard: 0, pod: Primary}
