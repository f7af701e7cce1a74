# A primary stops with no switchover, and is replaced. Later it restarts alone, at the address at which a replica looks for its
# replacement.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 4908688
jitter: true
stormEnds: 88000
faults:
- {at: 4750, fault: DeletePod, shard: 0, pod: Primary}
- {at: 6250, fault: BlockOutbound, shard: 0, pod: Primary}
- {at: 7250, fault: NeverSchedule, shard: 0, pod: Primary}
- {at: 8000, fault: SetShards, value: 5}
- {at: 21250, fault: FreezeOperator, value: 24855}
- {at: 21750, fault: SetShards, value: 4}
- {at: 22500, fault: StallAgent, shard: 18, pod: Primary, value: 20843}
- {at: 23000, fault: Switchover, shard: 0, pod: Primary}
- {at: 29750, fault: DeleteEverything}
- {at: 32500, fault: DeleteShard, shard: 36, pod: Primary}
- {at: 37500, fault: BadSetting}
- {at: 49000, fault: RestartAll}
- {at: 51250, fault: SetReplicas, value: 2}
- {at: 57250, fault: ForceDeletePod, shard: 49, pod: Primary}
- {at: 59500, fault: KillContainer, shard: 0, pod: LastReplica}
- {at: 72750, fault: LoseVolume, shard: 6, pod: Primary}
- {at: 86750, fault: DeleteEverything}
