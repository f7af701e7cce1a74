# Two replaced primaries restart while their successors are down. They are a quorum, and take writes until those are back.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: true}
seed: 3170551
jitter: true
stormEnds: 81000
faults:
- {at: 8250, fault: KillContainer, shard: 0, pod: Primary}
- {at: 10750, fault: PowerOff, shard: 0, pod: Primary}
- {at: 25500, fault: DeleteEverything}
- {at: 31000, fault: PartitionWithKubelet, shard: 0, pod: LastReplica}
- {at: 44250, fault: DeleteEverything}
- {at: 44750, fault: SlowLoading, shard: 0, pod: Replica, value: 5371}
- {at: 52750, fault: Mend}
