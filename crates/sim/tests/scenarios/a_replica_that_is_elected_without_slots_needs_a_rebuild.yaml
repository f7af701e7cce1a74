# A replica is cut off while its shard changes its primary. It comes back as a primary with keys and no slots.
cluster: {mode: Cluster, shards: 3, replicas: 2, valkey: 8, volumes: true}
seed: 3337723
jitter: false
stormEnds: 68250
knownLimit: KeysWithoutSlots
faults:
- {at: 11000, fault: BlockInbound, shard: 0, pod: LastReplica}
- {at: 18000, fault: LoseVolume, shard: 2, pod: Primary}
- {at: 29500, fault: NeverSchedule, shard: 2, pod: LastReplica}
- {at: 32250, fault: PartitionWithKubelet, shard: 2, pod: LastReplica}
- {at: 41750, fault: LoseVolume, shard: 1, pod: Primary}
- {at: 51000, fault: FreezeOperator, value: 24760}
- {at: 62250, fault: ForceDeletePod, shard: 2, pod: Primary}
- {at: 64500, fault: DeletePod, shard: 1, pod: Primary}
