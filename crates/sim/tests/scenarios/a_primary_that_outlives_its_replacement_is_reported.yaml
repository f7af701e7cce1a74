# A replica is elected beyond a partition, and is lost with its volume. The old primary has restarted meanwhile, so its
# agent knows nothing of that.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: true}
seed: 314
jitter: true
stormEnds: 88750
faults:
- {at: 49000, fault: Rebuild, shard: 0, pod: Primary}
- {at: 51750, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 68250, fault: PowerOff, shard: 0, pod: Primary}
- {at: 73000, fault: DeletePod, shard: 2, pod: Primary}
- {at: 82250, fault: DeleteEverything}
- {at: 85500, fault: LoseVolume, shard: 2, pod: Primary}
