# The primary's pod is replaced, and a replica dials an address that a server with no data has now.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 11
jitter: true
stormEnds: 47500
faults:
- {at: 8750, fault: NeverSchedule, shard: 0, pod: Primary}
- {at: 9000, fault: SetReplicas, value: 2}
- {at: 28000, fault: KillContainer, shard: 0, pod: LastReplica}
- {at: 31000, fault: ForceDeletePod, shard: 0, pod: Primary}
