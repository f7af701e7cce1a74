# A replica runs on a PVC that is being deleted. As the pods stop, its primary would switch over to it, and the last
# writes would go with that volume.
cluster: {mode: Cluster, shards: 3, replicas: 2, valkey: 9, volumes: true}
seed: 66790
jitter: true
stormEnds: 58000
faults:
- {at: 3500, fault: BadImage}
- {at: 6500, fault: BadImage}
- {at: 9000, fault: SetReplicas, value: 0}
- {at: 11000, fault: BadImage}
- {at: 13500, fault: SetLabel, value: 1}
- {at: 27000, fault: Rebuild, shard: 0, pod: Replica}
- {at: 33000, fault: Hibernate}
