# The replica's agent passes on what it is told.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 12250, errors: 250}
faults:
- {at: 4000, fault: HideFromOperator}
- {at: 5000, fault: StallServer, value: 12000}
