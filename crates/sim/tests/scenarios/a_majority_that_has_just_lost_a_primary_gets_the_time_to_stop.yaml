# Three of five primaries are cut off together, and one of them is evicted. A takeover in its shard gives our side the
# quorum that the other two still believe they have.
cluster: {mode: Cluster, shards: 5, replicas: 1, valkey: 9, volumes: false}
seed: 176688
jitter: true
stormEnds: 54250
faults:
- {at: 7250, fault: DeleteService}
- {at: 7500, fault: Partition, shard: 3, pod: Primary}
- {at: 8000, fault: Evict, shard: 4, pod: Primary}
