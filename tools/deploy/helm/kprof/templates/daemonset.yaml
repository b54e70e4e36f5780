apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kprof.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "kprof.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "kprof.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        kubectl.kubernetes.io/default-container: kprofd
        # A changed configuration restarts the pods.
        checksum/config: {{ include "kprof.config" . | sha256sum | quote }}
        {{- if and .Values.metrics.enabled (not .Values.metrics.podMonitor.enabled) }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.metrics.port | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # The daemon reads its clients' pids and cgroups, and records the node's host name.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: {{ int .Values.uid }}
        seccompProfile: {type: RuntimeDefault}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      initContainers:
        - name: prepare-node
          {{- include "kprof.image" . | nindent 10 }}
          command: [sh, /etc/kprof/prepare-node, {{ int .Values.uid | quote }}]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/kprof}
            - {name: library, mountPath: /opt/kprof}
            - {name: sockets, mountPath: /run/kprof}
            - {name: store, mountPath: /var/lib/kprof}
      containers:
        - name: kprofd
          {{- include "kprof.image" . | nindent 10 }}
          command: [kprofd]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          {{- if .Values.metrics.enabled }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          {{- end }}
          {{- $check := "exec: {command: [kprofctl, --dir, /run/kprof, status, --job, kprof-probe]}" }}
          startupProbe:
            {{ $check }}
            periodSeconds: 2
            timeoutSeconds: 20
            failureThreshold: {{ div .Values.probes.startupSeconds 2 }}
          readinessProbe:
            {{ $check }}
            periodSeconds: 30
            timeoutSeconds: 20
          livenessProbe:
            {{ $check }}
            periodSeconds: 60
            timeoutSeconds: 30
            failureThreshold: 3
          securityContext:
            runAsUser: {{ int .Values.uid }}
            runAsGroup: {{ int .Values.uid }}
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/kprof}
            - {name: sockets, mountPath: /run/kprof}
            - {name: store, mountPath: /var/lib/kprof}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: {{ .Release.Name }}}
              {{- with .Values.fleet.credentialsSecret }}
              - secret: {name: {{ quote . }}, items: [{key: credentials, path: credentials}]}
              {{- end }}
              {{- with .Values.fleet.caSecret }}
              - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
              {{- end }}
        - name: library
          hostPath: {path: {{ quote .Values.libraryFolder }}, type: DirectoryOrCreate}
        - name: sockets
          hostPath: {path: /run/kprof, type: DirectoryOrCreate}
        - name: store
          hostPath: {path: {{ quote .Values.store.folder }}, type: DirectoryOrCreate}
        - name: scratch
          emptyDir: {}
