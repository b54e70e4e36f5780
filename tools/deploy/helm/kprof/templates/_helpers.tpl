{{- define "kprof.selector" -}}
app.kubernetes.io/name: kprof
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kprof.labels" -}}
{{ include "kprof.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "kprof.image" -}}
{{- $repository := required "Set image.repository to where you pushed kprof's image." .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* The text of kprofd.conf. */}}
{{- define "kprof.config" -}}
{{- $keys := dict "max_disk" .Values.store.maxDisk -}}
{{- if .Values.metrics.enabled }}
  {{- $_ := set $keys "metrics" (printf ":%d" (int .Values.metrics.port)) }}
{{- end }}
{{- with .Values.fleet }}
  {{- $_ := set $keys "clickhouse" .clickhouse }}
  {{- $_ := set $keys "clickhouse_interval" .interval }}
  {{- if .credentialsSecret }}
    {{- $_ := set $keys "clickhouse_credentials" "/etc/kprof/credentials" }}
  {{- end }}
  {{- if .caSecret }}
    {{- $_ := set $keys "clickhouse_ca" "/etc/kprof/ca.crt" }}
  {{- end }}
{{- end }}
{{- range $key, $values := mergeOverwrite $keys .Values.config }}
  {{- range $value := kindIs "slice" $values | ternary $values (list $values) }}
    {{- /* YAML reads `on` and `off` as booleans, and Helm reads every number as a float. */}}
    {{- if kindIs "bool" $value }}
      {{- $value = ternary "on" "off" $value }}
    {{- else if kindIs "float64" $value }}
      {{- $value = toJson $value }}
    {{- end }}
    {{- if toString $value }}
      {{- printf "%s = %v\n" $key $value }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A dict as a CEL map, whose values must be marked as dynamic if their types differ. */}}
{{- define "kprof.cel" -}}
{ {{- range $key, $value := . }}{{ toJson $key }}: dyn({{ toJson $value }}), {{ end -}} }
{{- end }}
