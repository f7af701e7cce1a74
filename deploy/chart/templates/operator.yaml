{{- include "valkey-operator.program" (dict "root" . "name" "valkey-operator" "replicas" .Values.replicas) }}
{{- if .Values.compat.enabled }}
{{- include "valkey-operator.program" (dict "root" . "name" "valkey-operator-compat" "replicas" 1) }}
{{- end }}
