# Adding volumes gives each single pod a temporary replica, and hibernation waits for the volumes. A primary that
# stopped while that replica still runs would switch over to it.
cluster: {mode: Cluster, shards: 3, replicas: 0, valkey: 9, volumes: false}
seed: 112291
stormEnds: 65250
faults:
- {at: 19500, fault: AddPersistence}
- {at: 21250, fault: Hibernate}
