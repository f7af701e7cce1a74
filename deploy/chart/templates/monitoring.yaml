{{- $metadata := dict "name" "valkey-operator" "namespace" .Release.Namespace "labels" .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: valkey-operator}}
  # The label `namespace` must stay that of the Valkey cluster.
  podMetricsEndpoints: [{port: metrics, honorLabels: true}]
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{ .Files.Get "generated/alerts.yaml" | fromYaml | toJson }}
{{- end }}
