# A new shard gets its first slots and is lost. Its replica, which takes over, still has them marked as being imported.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 8, volumes: false}
seed: 3280048
jitter: true
stormEnds: 54000
faults:
- {at: 5250, fault: StallAgent, shard: 0, pod: Primary, value: 976}
- {at: 7000, fault: SetShards, value: 5}
- {at: 15500, fault: PowerOff, shard: 0, pod: Primary}
- {at: 40000, fault: ForceDeletePod, shard: 17, pod: Primary}
