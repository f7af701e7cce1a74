# The only server was killed just after replicas were added, and before its mounted files said so. It resumed by itself
# while the operator promoted a new member.
cluster: {mode: Replication, shards: 1, replicas: 0, valkey: 8, volumes: false}
seed: 8
jitter: true
stormEnds: 49750
faults:
- {at: 3250, fault: CrashAfterSync, shard: 0, pod: Replica}
- {at: 4250, fault: DelayMounts, shard: 0, pod: Primary, value: 42162}
- {at: 8250, fault: SetShards, value: 3}
- {at: 17000, fault: LoseVolume, shard: 0, pod: LastReplica}
- {at: 23000, fault: KillContainer, shard: 0, pod: Primary}
