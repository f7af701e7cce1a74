# The Service follows each switchover up to 10 s late.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 90000
atMost: {promotions: 2}
faults:
- {at: 3000, fault: SlowProxy, value: 10}
- {at: 5000, fault: Switchover, pod: Replica}
- {at: 25000, fault: RestartAll}
