# The server closes the fence by its own timer.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
faults:
- {at: 5000, fault: StallAgent, value: 20000}
- {at: 5000, fault: Partition}
