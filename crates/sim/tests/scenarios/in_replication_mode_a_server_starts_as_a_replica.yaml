# Every pod is deleted, and the primary loses its volume. It must not come back as a primary.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 5
jitter: true
stormEnds: 10750
faults:
- {at: 4250, fault: DeleteEverything}
- {at: 5500, fault: LoseVolume, shard: 0, pod: Primary}
