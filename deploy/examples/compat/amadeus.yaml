apiVersion: redisoperator.k8s.io/v1alpha1
kind: RedisCluster
metadata: {name: prices}
spec:
  numberOfMaster: 2
  replicationFactor: 0
  serviceName: price-cache
  podTemplate:
    metadata:
      labels: {team: pricing}
    spec:
      containers:
        - {name: redis-node, image: redisoperator/redisnode:latest}
