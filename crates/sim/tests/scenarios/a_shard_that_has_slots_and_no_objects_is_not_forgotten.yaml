# A shard has left the spec and is yet to be drained. Its pods are deleted just while its StatefulSet is being replaced.
cluster: {mode: Cluster, shards: 2, replicas: 0, valkey: 8, volumes: false}
seed: 175756
jitter: true
stormEnds: 56250
faults:
- {at: 3500, fault: AddPersistence}
- {at: 12750, fault: ForceDeletePod, shard: 0, pod: Replica}
- {at: 13250, fault: SetShards, value: 1}
- {at: 22750, fault: DeleteShard, shard: 1, pod: Primary}
- {at: 36750, fault: LoseVolume, shard: 0, pod: Primary}
- {at: 39500, fault: SetShards, value: 2}
