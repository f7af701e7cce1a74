# As after an OOM kill, which takes the agent too.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 6500, promotions: 1, lost: 1}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 5000, fault: KillContainer}
