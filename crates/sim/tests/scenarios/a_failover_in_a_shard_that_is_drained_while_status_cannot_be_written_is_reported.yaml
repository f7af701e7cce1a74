# A shard fails over and is drained while the API server is away. The operator exits before it can write either down.
cluster: {mode: Cluster, shards: 5, replicas: 1, valkey: 8, volumes: false}
seed: 4120291
jitter: true
stormEnds: 78500
faults:
- {at: 8500, fault: DeletePod, shard: 3, pod: LastReplica}
- {at: 17000, fault: PartitionWithKubelet, shard: 0, pod: LastReplica}
- {at: 29250, fault: SetReplicas, value: 0}
- {at: 39500, fault: SetShards, value: 3}
- {at: 43750, fault: BadSetting}
- {at: 47500, fault: SetReplicas, value: 2}
- {at: 52250, fault: Mend}
- {at: 58500, fault: KillServer, shard: 3, pod: Primary}
- {at: 66500, fault: ApiAway, value: 25535}
- {at: 69000, fault: KillServer, shard: 3, pod: Primary}
