# A new replica was synced, promoted and killed before its agent looked again. It restarted as primary from its empty
# append-only file, and wiped the last copy.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 8, volumes: true}
seed: 392398
jitter: true
stormEnds: 51750
faults:
- {at: 3500, fault: SetShards, value: 2}
- {at: 16750, fault: DeleteEverything}
- {at: 23250, fault: CrashAfterSync, shard: 23, pod: Primary}
- {at: 25500, fault: SetReplicas, value: 1}
- {at: 29000, fault: DeleteShard, shard: 37, pod: Primary}
