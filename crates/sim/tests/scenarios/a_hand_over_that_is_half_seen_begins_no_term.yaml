# The operator read the servers before a switchover and the agents after it, and recorded the old primary anew.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: true}
seed: 374
jitter: true
stormEnds: 11500
faults:
- {at: 9000, fault: Evict, shard: 0, pod: Primary}
