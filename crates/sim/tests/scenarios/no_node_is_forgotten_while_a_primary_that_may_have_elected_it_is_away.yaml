# A replica is elected beyond a partition and then lost, and its voters cannot start. Later they tell the old primary of that
# election.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: false}
seed: 5202463
jitter: true
stormEnds: 89750
faults:
- {at: 18250, fault: LoseVolume, shard: 1, pod: LastReplica}
- {at: 23250, fault: SetShards, value: 2}
- {at: 25500, fault: SetLiveSetting, value: 1}
- {at: 27750, fault: PowerOff, shard: 0, pod: LastReplica}
- {at: 29000, fault: BadImage}
- {at: 33500, fault: SetLiveSetting, value: 2}
- {at: 34500, fault: Mend}
- {at: 45250, fault: SetLabel, value: 2}
- {at: 57500, fault: PowerOff, shard: 2, pod: LastReplica}
- {at: 60500, fault: ApiAway, value: 41588}
- {at: 61500, fault: PartitionWithKubelet, shard: 1, pod: Primary}
- {at: 65250, fault: PowerOff, shard: 1, pod: Primary}
- {at: 84500, fault: Mend}
