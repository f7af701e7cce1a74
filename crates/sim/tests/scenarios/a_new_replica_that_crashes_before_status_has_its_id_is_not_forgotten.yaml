# A new replica crashes before status has its node ID, and comes back with that ID. It is elected while its primary is cut off.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: false}
seed: 5296828
jitter: true
stormEnds: 70750
faults:
- {at: 8500, fault: SetLabel, value: 1}
- {at: 8750, fault: SetShards, value: 4}
- {at: 18500, fault: CrashAfterSync, shard: 5, pod: Replica}
- {at: 20500, fault: SetLiveSetting, value: 1}
- {at: 35750, fault: Partition, shard: 35, pod: Primary}
- {at: 50000, fault: Mend}
