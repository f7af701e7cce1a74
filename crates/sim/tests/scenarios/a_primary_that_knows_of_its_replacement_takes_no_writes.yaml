# A spare took over from a dead primary. That one started again and was cut off before it had met the spare. It had no
# fence.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 8, volumes: false}
seed: 957421
jitter: true
stormEnds: 73250
faults:
- {at: 4750, fault: StallAgent, shard: 0, pod: Primary, value: 10770}
- {at: 6250, fault: ApiAway, value: 28128}
- {at: 7500, fault: Mend}
- {at: 18750, fault: SetReplicas, value: 0}
- {at: 27000, fault: Upgrade}
- {at: 39250, fault: KillServer, shard: 0, pod: Primary}
- {at: 40000, fault: Partition, shard: 0, pod: Primary}
