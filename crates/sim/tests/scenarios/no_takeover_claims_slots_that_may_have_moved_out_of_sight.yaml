# The moves of a shrinking cluster end beyond a partition, and then their sources stop. The replicas on our side still
# believe that their shards have those slots.
cluster: {mode: Cluster, shards: 5, replicas: 0, valkey: 9, volumes: false}
stormEnds: 82500
faults:
- {at: 4250, fault: DeletePod, shard: 2, pod: Primary}
- {at: 5750, fault: SetReplicas, value: 2}
- {at: 36250, fault: PartitionWithKubelet, shard: 2, pod: Primary}
- {at: 54250, fault: Mend}
- {at: 60250, fault: SetShards, value: 2}
- {at: 60750, fault: Partition, shard: 0, pod: Primary}
- {at: 73000, fault: DeleteEverything}
