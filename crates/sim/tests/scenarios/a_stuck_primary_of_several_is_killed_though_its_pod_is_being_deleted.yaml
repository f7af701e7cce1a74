# It would otherwise hold up the shard for the whole grace period.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}
stormEnds: 60000
atMost: {pause: 31500, promotions: 2, lost: 1}
faults:
- {at: 10000, fault: StallServer, value: 100000}
- {at: 12000, fault: DeletePod}
