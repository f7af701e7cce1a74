# A temporary replica is primary while its StatefulSet is replaced. The watch of pods lags, so the orphan seems to be
# going with its owner.
cluster: {mode: Cluster, shards: 2, replicas: 0, valkey: 8, volumes: false}
jitter: true
stormEnds: 61750
faults:
- {at: 4250, fault: Rebuild, shard: 1, pod: Primary}
- {at: 10500, fault: AddPersistence}
- {at: 19750, fault: SetLiveSetting, value: 1}
- {at: 25500, fault: SetShards, value: 5}
- {at: 28500, fault: RestartAll}
- {at: 38000, fault: Rebuild, shard: 1, pod: Primary}
