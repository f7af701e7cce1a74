# A replica is cut off while its shard changes its primary twice. It comes back as a primary with keys and no slots.
cluster: {mode: Cluster, shards: 4, replicas: 2, valkey: 9, volumes: true}
seed: 54628
jitter: true
stormEnds: 35750
knownLimit: KeysWithoutSlots
faults:
- {at: 9750, fault: DamageDisk, shard: 1, pod: LastReplica}
- {at: 15000, fault: PartitionWithKubelet, shard: 3, pod: Primary}
- {at: 19500, fault: KillServer, shard: 0, pod: Primary}
- {at: 20250, fault: HideFromOperator, shard: 0, pod: Primary}
- {at: 22750, fault: LoseVolume, shard: 1, pod: Replica}
- {at: 23000, fault: KillServer, shard: 1, pod: Primary}
