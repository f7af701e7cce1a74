# A new shard gets its slots and loses power while the API server is away. It stops cleanly before the operator has asked its agent.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 9, volumes: true}
seed: 3916164
jitter: true
stormEnds: 61500
faults:
- {at: 6000, fault: SetShards, value: 5}
- {at: 9750, fault: LoseVolume, shard: 3, pod: Primary}
- {at: 11000, fault: ForceDeletePod, shard: 0, pod: Primary}
- {at: 26250, fault: ApiAway, value: 20730}
- {at: 33500, fault: PowerOff, shard: 16, pod: Primary}
- {at: 44750, fault: Mend}
- {at: 45750, fault: NeverSchedule, shard: 4, pod: Primary}
