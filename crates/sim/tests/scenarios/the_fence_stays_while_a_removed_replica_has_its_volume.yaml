# A cluster hibernates after a takeover that its old primary has not heard of, and `replicas` goes to 0. Both members
# wake up as primaries.
cluster: {mode: Cluster, shards: 1, replicas: 1, valkey: 9, volumes: true}
seed: 155398
stormEnds: 79250
faults:
- {at: 3250, fault: StallServer, shard: 0, pod: Primary, value: 14646}
- {at: 7500, fault: Partition, shard: 0, pod: Primary}
- {at: 13000, fault: Hibernate}
- {at: 38250, fault: SetReplicas, value: 0}
- {at: 49750, fault: Hibernate}
