# The partition heals just as the replica is about to be elected, and is back at once.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 9, volumes: false}
seed: 1
stormEnds: 20000
knownLimit: ElectionAfterFlap
faults:
- {at: 5000, fault: Partition, shard: 0, pod: Primary}
- {at: 7250, fault: Mend}
- {at: 7500, fault: Partition, shard: 0, pod: Primary}
