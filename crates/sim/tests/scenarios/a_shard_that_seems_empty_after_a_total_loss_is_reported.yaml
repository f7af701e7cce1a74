# Every pod is deleted after a reshard. For a time one shard seems never to have had slots, and must keep its past in
# status.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: false}
seed: 19416
jitter: true
stormEnds: 43750
faults:
- {at: 5250, fault: StallServer, shard: 0, pod: Primary, value: 19341}
- {at: 7750, fault: SetShards, value: 4}
- {at: 20250, fault: DeleteEverything}
