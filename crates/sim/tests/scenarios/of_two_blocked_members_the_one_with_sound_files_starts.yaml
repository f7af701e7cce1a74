# A primary's files are damaged. Its replica is promoted, and killed before its agent has vouched for its files. A person accepts
# the loss.
cluster: {mode: Cluster, shards: 2, replicas: 0, valkey: 8, volumes: true}
seed: 5465259
jitter: true
stormEnds: 77750
faults:
- {at: 5250, fault: DamageDisk, shard: 0, pod: Primary}
- {at: 11750, fault: LoseVolume, shard: 0, pod: LastReplica}
- {at: 14250, fault: Upgrade}
- {at: 20250, fault: BadSetting}
- {at: 26750, fault: DeleteService}
- {at: 30500, fault: KillContainer, shard: 1, pod: Replica}
- {at: 41000, fault: NeverSchedule, shard: 0, pod: LastReplica}
- {at: 42250, fault: Mend}
- {at: 43000, fault: DamageDisk, shard: 0, pod: Primary}
- {at: 47000, fault: ForceDeletePod, shard: 0, pod: Primary}
- {at: 59750, fault: LoseVolume, shard: 1, pod: Primary}
