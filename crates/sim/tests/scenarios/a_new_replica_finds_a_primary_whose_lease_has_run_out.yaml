# No operator runs. The primary cannot know that the old replica is gone, and writes again once the new one follows.
cluster: {mode: Replication, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 30000
atMost: {pause: 500, errors: 500}
faults:
- {at: 4000, fault: StopOperator, value: 600000}
- {at: 10000, fault: ForceDeletePod, pod: Replica}
