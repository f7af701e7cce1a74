# It is killed after 30 s, so it never wakes.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 60000
atMost: {pause: 32250, errors: 2000, promotions: 1, lost: 1}
faults:
- {at: 5000, fault: StallServer, value: 50000}
