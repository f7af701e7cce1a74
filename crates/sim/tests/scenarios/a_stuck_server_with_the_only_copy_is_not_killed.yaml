# Killing it would lose the shard.
cluster: {mode: Replication, shards: 1, replicas: 0, valkey: 9, volumes: false}
stormEnds: 60000
atMost: {pause: 45000}
faults:
- {at: 5000, fault: StallServer, value: 45000}
