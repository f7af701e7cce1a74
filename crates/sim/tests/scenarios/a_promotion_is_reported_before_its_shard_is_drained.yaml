# The operator began to drain a shard in the reconcile that first saw its new primary, and crashed. The next one found
# it empty.
cluster: {mode: Cluster, shards: 5, replicas: 1, valkey: 9, volumes: true}
seed: 791760
jitter: true
stormEnds: 81000
faults:
- {at: 3000, fault: KillContainer, shard: 4, pod: Primary}
- {at: 5000, fault: HideFromOperator, shard: 2, pod: Primary}
- {at: 13250, fault: SetShards, value: 3}
- {at: 15250, fault: Mend}
