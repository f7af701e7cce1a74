# Its agent then forwards the clients that the Service still sends.
cluster: {mode: Replication, shards: 1, replicas: 2, valkey: 9, volumes: false}
stormEnds: 50000
atMost: {promotions: 1}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 5000, fault: Terminate}
