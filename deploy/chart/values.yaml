image:
  # The registry, which goes in front of the repository, such as `registry.example.com/platform`.
  # Valkey pods copy their agent from this image too.
  registry: ""
  # The repository of the operator's image.
  repository: valkey-operator
  # The image's tag. If it is empty, the chart's `appVersion` is used.
  tag: ""
  # The image's digest, such as `sha256:…`. It takes the place of the tag.
  digest: ""
# The pull secrets of the operator's own pods, as in a Pod. Valkey pods use `spec.pod.imagePullSecrets`.
imagePullSecrets: []
# The Valkey image for new clusters that name none, such as a mirror's.
defaultValkeyImage: ""

# The namespaces to watch, which must exist. The operator then gets Roles in only those.
# If the list is empty, it watches all namespaces.
watchNamespaces: []

crds:
  # Whether to install the CRDs. They are upgraded with the chart, and are kept when it is uninstalled.
  # If you have several releases, only one may install them.
  install: true

compat:
  # Whether to also accept the resources of hyperspike.io, valkey.io and redisoperator.k8s.io.
  enabled: false

# How many pods of the operator run. One is the leader, and the others stand by.
replicas: 2
resources:
  # The operator's resource requests.
  requests: {cpu: 20m, memory: 64Mi}
  # The operator's resource limits. The default suits up to 2,000 Valkey pods.
  limits: {memory: 512Mi}
# More environment variables for the operator, as in a container, such as `LOG_FILTER` or
# `OTEL_EXPORTER_OTLP_ENDPOINT`.
env: []
# The node selector of the operator's pods.
nodeSelector: {}
# The tolerations of the operator's pods.
tolerations: []
# The affinity of the operator's pods. It replaces the default, which prefers a separate node for each.
affinity: {}
# The PriorityClass of the operator's pods.
priorityClassName: ""
# More labels for the operator's pods.
podLabels: {}
# Annotations for the operator's pods.
podAnnotations: {}

monitoring:
  # Whether to create a PodMonitor for the operator's metrics. It needs the Prometheus operator's CRDs.
  podMonitor: false
  # Whether to create a PrometheusRule with the alerts. It needs the Prometheus operator's CRDs.
  rules: false
  # Labels for those two objects, such as those that your Prometheus selects by.
  labels: {}
