# A primary is replaced by a member that the operator cannot see, so status still names it. Most primaries are then cut
# off, and elect another. A takeover on our side would give the replaced one its quorum back.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: false}
stormEnds: 79000
knownLimit: StalledServer
faults:
- {at: 10000, fault: HideFromOperator, shard: 0, pod: Primary}
- {at: 12500, fault: StallServer, shard: 2, pod: Primary, value: 4933}
- {at: 31500, fault: Partition, shard: 0, pod: Primary}
- {at: 34250, fault: Evict, shard: 2, pod: Primary}
