# The only copy is in a pod beyond the spec's count, which is cut off. Its StatefulSet is replaced to add volumes.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 0
jitter: true
stormEnds: 67000
faults:
- {at: 5250, fault: NeverSchedule, shard: 0, pod: Primary}
- {at: 11750, fault: Partition, shard: 0, pod: Primary}
- {at: 21250, fault: SetReplicas, value: 0}
- {at: 24500, fault: AddPersistence}
