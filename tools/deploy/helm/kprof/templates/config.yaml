apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kprof.labels" . | nindent 4 }}
data:
  kprofd.conf: {{ include "kprof.config" . | quote }}
  prepare-node: {{ .Files.Get "prepare-node.sh" | quote }}
