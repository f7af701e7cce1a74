# A spare took over from a dead primary. That one started again and was cut off before it had met the spare. It had no
# fence.
cluster: {mode: Cluster, shards: 1, replicas: 0, valkey: 8, volumes: false}
seed: 73
jitter: true
stormEnds: 73250
faults:
- {at: 5000, fault: StallAgent, shard: 0, pod: Primary, value: 10770}
- {at: 7000, fault: ApiAway, value: 28128}
- {at: 8000, fault: Mend}
- {at: 19500, fault: SetReplicas, value: 0}
- {at: 27750, fault: Upgrade}
- {at: 40500, fault: KillServer, shard: 0, pod: Primary}
- {at: 40750, fault: Partition, shard: 0, pod: Primary}
