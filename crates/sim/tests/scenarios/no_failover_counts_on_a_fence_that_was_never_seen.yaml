# Replicas were asked for while the primary was out of reach. The operator waited out a fence that the primary had never
# got, and promoted the spare.
cluster: {mode: Replication, shards: 1, replicas: 0, valkey: 8, volumes: true}
seed: 345383
stormEnds: 24750
faults:
- {at: 8250, fault: SetLabel, value: 2}
- {at: 16000, fault: StallServer, shard: 0, pod: Primary, value: 23083}
- {at: 23250, fault: SetShards, value: 5}
