# The Service stays where it was for ten minutes.
cluster: {mode: Cluster, shards: 1, replicas: 2, valkey: 9, volumes: false}
stormEnds: 600000
atMost: {pause: 250, promotions: 3, lost: 3}
faults:
- {at: 4000, fault: ApiAway, value: 600000}
- {at: 20000, fault: KillServer}
- {at: 40000, fault: KillServer}
- {at: 500000, fault: KillServer}
