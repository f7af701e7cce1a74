{{/* A role and its binding. With no namespace, they are cluster-wide. */}}
{{- define "valkey-operator.role" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" .name "labels" (dict "app.kubernetes.io/name" .account) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ toJson .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects: [{kind: ServiceAccount, name: {{ .account }}, namespace: {{ quote .home }}}]
{{- end }}

{{/* One program of generated/programs.json, with the values laid over it. */}}
{{- define "valkey-operator.program" }}
{{- $values := .root.Values }}
{{- $home := .root.Release.Namespace }}
{{- $program := get (.root.Files.Get "generated/programs.json" | fromJson) .name }}
{{- $role := dict "account" .name "home" $home }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .name }}, namespace: {{ quote $home }}, labels: {app.kubernetes.io/name: {{ .name }}}}
{{- include "valkey-operator.role" (merge (dict "name" .name "namespace" $home "rules" $program.own) $role) }}
{{- if $values.watchNamespaces }}
{{- $name := printf "%s-%s" .name $home }}
{{- include "valkey-operator.role" (merge (dict "name" $name "rules" $program.cluster) $role) }}
{{- range $values.watchNamespaces }}
{{- include "valkey-operator.role" (merge (dict "name" $name "namespace" . "rules" $program.watched) $role) }}
{{- end }}
{{- else }}
{{- include "valkey-operator.role" (merge (dict "name" .name "rules" (concat $program.watched $program.cluster)) $role) }}
{{- end }}

{{- $image := list (default "" $values.image.registry | trimSuffix "/") $values.image.repository | compact | join "/" }}
{{- $image = empty $values.image.digest | ternary (printf "%s:%s" $image (kindIs "float64" $values.image.tag | ternary (int64 $values.image.tag) $values.image.tag | default .root.Chart.AppVersion | toString)) (printf "%s@%s" $image $values.image.digest) }}
{{- $deployment := $program.deployment }}
{{- $pod := $deployment.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $env := $container.env }}
{{- range $env }}{{ if eq .name "AGENT_IMAGE" }}{{ $_ := set . "value" $image }}{{ end }}{{ end }}
{{- range $name, $value := dict "WATCH_NAMESPACES" (join "," $values.watchNamespaces) "DEFAULT_VALKEY_IMAGE" $values.defaultValkeyImage }}
{{- if $value }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end }}
{{- end }}
{{- /* Server-side apply refuses a name that comes twice, so the user's replaces ours. */}}
{{- range $own := $values.env }}{{ range $env }}{{ if eq .name $own.name }}{{ $env = without $env . }}{{ end }}{{ end }}{{ end }}
{{- $_ := set $container "env" (concat $env (default list $values.env)) }}
{{- $_ = set $container "image" $image }}
{{- $_ = set $container "resources" $values.resources }}
{{- $_ = set $deployment.metadata "namespace" $home }}
{{- $_ = set $deployment.spec "replicas" .replicas }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $field }}{{ $_ = set $pod $field . }}{{ end }}
{{- end }}
{{- $metadata := $deployment.spec.template.metadata }}
{{- $_ = set $metadata "labels" (merge $metadata.labels (default dict $values.podLabels)) }}
{{- with $values.podAnnotations }}{{ $_ = set $metadata "annotations" . }}{{ end }}
---
{{ toYaml $deployment }}
{{- with $program.budget }}
{{- $_ = set .metadata "namespace" $home }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
