# The operator crashes before it has introduced every node. A replica that knows three of five primaries is cut off with two of
# them.
cluster: {mode: Cluster, shards: 5, replicas: 2, valkey: 9, volumes: true}
seed: 3014718
jitter: true
stormEnds: 20750
faults:
- {at: 7250, fault: Partition, shard: 3, pod: Primary}
