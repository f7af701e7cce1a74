# Its agent knows that it lives.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 8250, errors: 250}
faults:
- {at: 5000, fault: StallServer, value: 8000}
