# A new shard gets its first slots, and is deleted before its agent has reported a tenure. Its next primary is not its
# first.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 9, volumes: false}
seed: 15957
jitter: true
stormEnds: 83250
faults:
- {at: 3750, fault: StallServer, shard: 0, pod: Replica, value: 715}
- {at: 7000, fault: SetReplicas, value: 0}
- {at: 8000, fault: DeleteEverything}
- {at: 10500, fault: SetShards, value: 3}
- {at: 18250, fault: DeleteEverything}
