# The primary's pod is replaced, and a replica dials an address that a server with no data has now.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 4
stormEnds: 47500
faults:
- {at: 8000, fault: NeverSchedule, shard: 0, pod: Primary}
- {at: 8250, fault: SetReplicas, value: 2}
- {at: 27000, fault: KillContainer, shard: 0, pod: LastReplica}
- {at: 31250, fault: ForceDeletePod, shard: 0, pod: Primary}
