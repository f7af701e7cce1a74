# The second of two equal promotions gave no event.
cluster: {mode: Replication, shards: 1, replicas: 0, valkey: 9, volumes: false}
stormEnds: 26500
faults:
- {at: 8250, fault: KillContainer, shard: 0, pod: Primary}
- {at: 10750, fault: KillServer, shard: 0, pod: Primary}
