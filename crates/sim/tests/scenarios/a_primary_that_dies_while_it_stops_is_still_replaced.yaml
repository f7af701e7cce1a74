# No operator runs, and the server dies before it can switch over.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 250, promotions: 1, lost: 1}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 10000, fault: Terminate}
- {at: 10000, fault: KillServer}
