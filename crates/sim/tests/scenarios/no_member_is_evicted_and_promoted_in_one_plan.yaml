# A rebuild evicted a replica, and a smaller shard switched over to it, just as the StatefulSet was replaced. Every pod
# then stopped at once.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: false}
seed: 804637
jitter: true
stormEnds: 70000
faults:
- {at: 3000, fault: SetReplicas, value: 2}
- {at: 10500, fault: Upgrade}
- {at: 22000, fault: SetReplicas, value: 0}
- {at: 28750, fault: AddPersistence}
- {at: 31750, fault: Rebuild, shard: 0, pod: Primary}
