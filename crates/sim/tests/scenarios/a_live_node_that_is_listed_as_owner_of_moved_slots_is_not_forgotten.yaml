# Slots move to a new shard whose replica is cut off, and then its primary is lost. The replica still lists the source as their
# owner.
cluster: {mode: Cluster, shards: 2, replicas: 1, valkey: 9, volumes: false}
seed: 2
jitter: true
stormEnds: 50750
faults:
- {at: 6500, fault: Mend}
- {at: 14000, fault: Evict, shard: 1, pod: Replica}
- {at: 19500, fault: SetShards, value: 3}
- {at: 25500, fault: PartitionWithKubelet, shard: 1, pod: Primary}
- {at: 48250, fault: ForceDeletePod, shard: 8, pod: Primary}
