# A replica is promoted, and the operator crashes before it writes status. The replica then loses its data, and the old primary
# comes back.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 268
jitter: true
stormEnds: 60000
faults:
- {at: 9000, fault: DelayMounts, shard: 0, pod: Primary, value: 48653}
- {at: 16000, fault: PartitionWithKubelet, shard: 0, pod: Primary}
- {at: 27750, fault: KillContainer, shard: 0, pod: Replica}
