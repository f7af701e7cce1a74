# A replica is elected beyond a partition and then lost, and its voters cannot start. Later they tell the old primary of that
# election.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: false}
seed: 569
jitter: true
stormEnds: 89750
faults:
- {at: 18750, fault: LoseVolume, shard: 1, pod: LastReplica}
- {at: 23500, fault: SetShards, value: 2}
- {at: 25750, fault: SetLiveSetting, value: 1}
- {at: 28000, fault: PowerOff, shard: 0, pod: LastReplica}
- {at: 29000, fault: BadImage}
- {at: 33750, fault: SetLiveSetting, value: 2}
- {at: 34500, fault: Mend}
- {at: 45500, fault: SetLabel, value: 2}
- {at: 57750, fault: PowerOff, shard: 2, pod: LastReplica}
- {at: 60750, fault: ApiAway, value: 41588}
- {at: 61000, fault: PartitionWithKubelet, shard: 1, pod: Primary}
- {at: 65000, fault: PowerOff, shard: 1, pod: Primary}
- {at: 84000, fault: Mend}
