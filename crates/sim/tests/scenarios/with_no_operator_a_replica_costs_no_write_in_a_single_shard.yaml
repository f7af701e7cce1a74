# It crashes, is killed with its agent, stalls, and is deleted for good.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 90000
atMost: {}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 5000, fault: KillServer, pod: Replica}
- {at: 15000, fault: KillContainer, pod: Replica}
- {at: 35000, fault: StallServer, pod: Replica, value: 10000}
- {at: 55000, fault: NeverSchedule, pod: Replica}
