{{- if .Values.metrics.podMonitor.enabled }}
{{- if not .Values.metrics.enabled }}{{ fail "metrics.podMonitor needs metrics.enabled." }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kprof.labels" . | nindent 4 }}
    {{- with .Values.metrics.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "kprof.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # Otherwise the daemon's own `pod` and `namespace` replace those of the jobs.
      honorLabels: true
      # The shipped alerts know the daemons by this name.
      relabelings:
        - {targetLabel: job, replacement: kprof}
{{- end }}
