image:
  # Goes in front of the repository, such as registry.example.com/platform. Valkey pods copy their agent from this image too.
  registry: ""
  repository: valkey-operator
  # The default is the chart's appVersion.
  tag: ""
  # Takes the place of the tag, such as sha256:…
  digest: ""
imagePullSecrets: []
# The server image of new clusters that name none, such as a mirror's.
defaultValkeyImage: ""

# The namespaces to watch, which must exist. The operator then gets Roles in those alone. The default is all.
watchNamespaces: []

crds:
  # They are upgraded with the chart, and are kept when it is uninstalled. With several releases, only one may have them.
  install: true

# Also accepts the resources of hyperspike.io, valkey.io and redisoperator.k8s.io.
compat:
  enabled: false

replicas: 2
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}
# More variables for the operator, such as OTEL_EXPORTER_OTLP_ENDPOINT or LOG_FILTER, as in a container.
env: []
nodeSelector: {}
tolerations: []
# Takes the place of the default, which prefers a node for each replica.
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}

# These need the Prometheus operator's CRDs.
monitoring:
  podMonitor: false
  rules: false
  labels: {}
