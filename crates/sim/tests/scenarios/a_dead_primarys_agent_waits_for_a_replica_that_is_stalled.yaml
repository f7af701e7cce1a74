# With no operator, nobody else would promote it.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 750, promotions: 1, lost: 1}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 10000, fault: StallServer, pod: Replica, value: 1000}
- {at: 10250, fault: KillServer}
