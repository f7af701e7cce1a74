# The old primary has lost its quorum by then, and the others can still vote it out.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}
stormEnds: 20000
faults:
- {at: 5000, fault: Partition}
- {at: 7500, fault: Mend}
- {at: 7750, fault: Partition}
