# A new primary was stopped just as it had rewritten its append-only file. Its agent had not seen that, and took the
# file for an old one.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 8, volumes: true}
seed: 796690
jitter: true
stormEnds: 75750
faults:
- {at: 11750, fault: SetFixedSetting, value: 0}
- {at: 15000, fault: Upgrade}
- {at: 23250, fault: Hibernate}
- {at: 25500, fault: SlowLoading, shard: 0, pod: Replica, value: 811}
