# A cluster hibernates after a takeover that its old primary has not heard of, and `replicas` goes to 0. Both members
# wake up as primaries.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 69
jitter: true
stormEnds: 79250
faults:
- {at: 1750, fault: StallServer, shard: 0, pod: Primary, value: 14646}
- {at: 3000, fault: Partition, shard: 0, pod: Primary}
- {at: 10000, fault: Hibernate}
- {at: 36250, fault: SetReplicas, value: 0}
- {at: 50250, fault: Hibernate}
