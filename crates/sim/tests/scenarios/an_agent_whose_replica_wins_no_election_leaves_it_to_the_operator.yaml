# Both primaries crash with no volume, so there is no quorum. Their nodes.conf files still list a removed member, so
# their agents ask only for elections.
cluster: {mode: Cluster, shards: 2, replicas: 2, valkey: 9, volumes: false}
seed: 1
jitter: true
stormEnds: 82500
faults:
- {at: 62750, fault: LoseVolume, shard: 0, pod: LastReplica}
- {at: 67500, fault: KillServer, shard: 0, pod: Primary}
- {at: 69000, fault: SetReplicas, value: 2}
- {at: 70000, fault: StallAgent, shard: 0, pod: Replica, value: 9043}
- {at: 70250, fault: SetReplicas, value: 1}
- {at: 73750, fault: FreezeOperator, value: 11382}
- {at: 78250, fault: KillContainer, shard: 1, pod: Primary}
- {at: 81500, fault: KillServer, shard: 0, pod: Primary}
