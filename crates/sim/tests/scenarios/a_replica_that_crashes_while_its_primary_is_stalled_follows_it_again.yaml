# No operator runs, and the lease runs out during the stall.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 5750, errors: 750}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 10000, fault: StallServer, value: 5000}
- {at: 12000, fault: KillServer, pod: Replica}
