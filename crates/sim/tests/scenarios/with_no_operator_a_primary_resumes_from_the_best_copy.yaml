# Its replica has just restarted, and has nothing.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: true}
stormEnds: 30000
atMost: {pause: 1500, errors: 1000}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 5000, fault: KillServer, pod: Replica}
- {at: 5500, fault: KillServer}
