# The kubelet reports the only server as ended, is cut off, and starts it again. The pod is deleted, and replicas are added.
cluster: {mode: Replication, shards: 1, replicas: 0, valkey: 9, volumes: false}
seed: 3197384
jitter: false
stormEnds: 87500
faults:
- {at: 6500, fault: KillContainer, shard: 0, pod: Primary}
- {at: 7750, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 12500, fault: DeleteEverything}
- {at: 26750, fault: SetShards, value: 3}
