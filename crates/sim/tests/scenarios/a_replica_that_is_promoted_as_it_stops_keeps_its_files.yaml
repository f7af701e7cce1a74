# Hibernation stops a replica that has just started. It syncs and takes over between two looks of its agent.
cluster: {mode: Cluster, shards: 3, replicas: 1, valkey: 8, volumes: true}
seed: 3412227
jitter: true
stormEnds: 81500
faults:
- {at: 3250, fault: SetShards, value: 1}
- {at: 3500, fault: RestartAll}
- {at: 7500, fault: SetShards, value: 2}
- {at: 9000, fault: Evict, shard: 1, pod: Primary}
- {at: 9750, fault: SetLabel, value: 1}
- {at: 22500, fault: SlowGossip, value: 26}
- {at: 30000, fault: RestartAll}
- {at: 40250, fault: Hibernate}
- {at: 45750, fault: RestartAll}
