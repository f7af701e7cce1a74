# A primary is lost for good, and its pod's address goes to a replica of the primary before it. Its own replica copies that one.
cluster: {mode: Cluster, shards: 1, replicas: 2, valkey: 8, volumes: false}
seed: 198
jitter: true
stormEnds: 65250
faults:
- {at: 5750, fault: Upgrade}
- {at: 6250, fault: BlockOutbound, shard: 0, pod: Replica}
- {at: 9750, fault: PowerOff, shard: 0, pod: Primary}
- {at: 23250, fault: KillContainer, shard: 0, pod: Primary}
- {at: 32250, fault: ApiAway, value: 45934}
- {at: 43250, fault: Mend}
- {at: 44000, fault: StallServer, shard: 0, pod: Replica, value: 15984}
- {at: 55000, fault: LoseVolume, shard: 0, pod: LastReplica}
