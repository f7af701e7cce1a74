# A primary finished importing slots after it was cut off, and took a new epoch for them. With that it outranked the
# replica that had been elected, and status told of no loss.
cluster: {mode: Cluster, shards: 4, replicas: 2, valkey: 9, volumes: true}
seed: 696435
jitter: true
stormEnds: 35000
faults:
- {at: 4000, fault: SetShards, value: 5}
- {at: 13000, fault: SetShards, value: 4}
- {at: 14250, fault: PartitionWithKubelet, shard: 3, pod: Primary}
