# This one tests the simulator. Keys moved to a shard that lost its volume. A removed replica that had missed the move
# still had them on disk, and its next sync was blamed for their loss.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 8, volumes: true}
seed: 1179651
jitter: true
stormEnds: 41750
faults:
- {at: 4250, fault: PowerOff, shard: 0, pod: Primary}
- {at: 5750, fault: Mend}
- {at: 8000, fault: DeletePod, shard: 0, pod: Primary}
- {at: 14500, fault: RestartAll}
- {at: 15500, fault: ForceDeletePod, shard: 0, pod: Replica}
- {at: 20000, fault: SetShards, value: 4}
- {at: 21750, fault: RestartAll}
- {at: 32000, fault: Evict, shard: 0, pod: Primary}
- {at: 33750, fault: LoseVolume, shard: 13, pod: Primary}
