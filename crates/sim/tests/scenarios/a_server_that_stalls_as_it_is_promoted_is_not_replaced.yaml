# Its agent has only seen it as a replica.
cluster: {mode: Cluster, shards: 1, replicas: 2, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 12250, promotions: 1}
faults:
- {at: 5000, fault: DeletePod}
- {at: 5250, fault: StallServer, value: 12000}
