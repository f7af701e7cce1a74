# The agent stalls while its cut-off primary holds a write lease. That one writes beside the new primary.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
knownLimit: StalledAgent
faults:
- {at: 5000, fault: StallAgent, shard: 0, pod: Primary, value: 20000}
- {at: 5000, fault: Partition, shard: 0, pod: Primary}
