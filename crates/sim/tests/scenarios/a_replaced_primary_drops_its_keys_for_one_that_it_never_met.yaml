# A primary is cut off before it has met its new replica. That one takes over and is lost, and its claim still reaches
# the old primary.
cluster: {mode: Cluster, shards: 1, replicas: 2, valkey: 8, volumes: false}
seed: 8
stormEnds: 39250
knownLimit: ReplacedPrimaryDropsKeys
faults:
- {at: 4000, fault: ApiAway, value: 24196}
- {at: 9750, fault: Mend}
- {at: 11500, fault: LoseVolume, shard: 0, pod: Replica}
- {at: 14000, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 28500, fault: Evict, shard: 0, pod: Replica}
- {at: 34000, fault: ForceDeletePod, shard: 0, pod: Replica}
