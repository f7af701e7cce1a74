{{- if .Values.crds.install }}
{{- range (.Files.Get "generated/crds.json" | fromJsonArray) }}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
