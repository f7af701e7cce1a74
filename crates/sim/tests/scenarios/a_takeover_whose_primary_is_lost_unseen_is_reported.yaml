# The operator promotes a replica and loses sight of it at once. Its pod is deleted, and the old primary comes back.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
seed: 3175959
jitter: true
stormEnds: 53750
faults:
- {at: 6500, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 19750, fault: BlockInbound, shard: 0, pod: Replica}
- {at: 29750, fault: ForceDeletePod, shard: 0, pod: Replica}
