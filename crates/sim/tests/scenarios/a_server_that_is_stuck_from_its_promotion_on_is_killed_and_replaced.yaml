# Its agent has never seen it with a replica.
cluster: {mode: Cluster, shards: 1, replicas: 2, valkey: 9, volumes: false}
stormEnds: 90000
atMost: {pause: 32250, errors: 2250, promotions: 2}
faults:
- {at: 5000, fault: DeletePod}
- {at: 5250, fault: StallServer, value: 80000}
