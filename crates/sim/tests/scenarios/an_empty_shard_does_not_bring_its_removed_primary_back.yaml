# A shard with no slots has a volume beyond its size. Adding a pod for it, and removing that again, would never end.
cluster: {mode: Cluster, shards: 3, replicas: 0, valkey: 9, volumes: true}
seed: 3037
jitter: true
stormEnds: 80500
faults:
- {at: 3000, fault: SetShards, value: 5}
- {at: 3250, fault: PowerOff, shard: 0, pod: Replica}
- {at: 9500, fault: BadImage}
- {at: 75500, fault: DeletePod, shard: 44, pod: Primary}
- {at: 77000, fault: ApiAway, value: 41924}
