# A primary switched over to a replica that was being rebuilt, because the watch had not yet shown the deletion of its
# PVC.
cluster: {mode: Cluster, shards: 3, replicas: 2, valkey: 9, volumes: true}
seed: 166
jitter: true
stormEnds: 78750
faults:
- {at: 9250, fault: Upgrade}
- {at: 17250, fault: SetShards, value: 5}
- {at: 25750, fault: Rebuild, shard: 24, pod: Primary}
- {at: 26000, fault: Hibernate}
