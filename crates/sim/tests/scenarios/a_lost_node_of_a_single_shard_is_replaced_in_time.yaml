# Waiting for a busy primary must not delay the failover of a dead one.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: false}
stormEnds: 25000
atMost: {pause: 9750, errors: 2000, promotions: 1, lost: 1}
faults:
- {at: 5000, fault: PowerOff}
