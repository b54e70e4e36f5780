image:
  # Where you pushed the image that tools/deploy/image/build made. None is published.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The daemon's uid and gid. On the node, a user with this uid would see everybody's jobs.
uid: 65531

store:
  # A folder on each node's local disk. The daemon's user becomes the owner of all that is in it, so
  # its name must be kprof.
  folder: /var/lib/kprof
  # Default: 32G, or a tenth of the file system if that is less.
  maxDisk: ""

# A folder on each node, from which pods get libkprof.so.
libraryFolder: /opt/kprof

# Further keys of kprofd.conf, such as `keep_records: 7d`. A list repeats its key.
config: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 4Gi}

probes:
  # How long the daemon may take to start, which includes migrating an older store.
  startupSeconds: 1800

metrics:
  # The port is the node's own, and whoever reaches it sees job names and top kernels.
  enabled: false
  port: 9477
  # For the Prometheus Operator. Without it, the pods have prometheus.io annotations.
  podMonitor:
    enabled: false
    labels: {}

fleet:
  # The URL of ClickHouse, or several with commas between them. Empty: each node keeps its data to itself.
  clickhouse: ""
  # A Secret whose key `credentials` holds USER:PASSWORD.
  credentialsSecret: ""
  # A Secret whose key `ca.crt` holds the certificates to trust. Default: the image's.
  caSecret: ""
  # How often to send. Default: the daemon's.
  interval: ""

injection:
  # Traces the GPU pods of each namespace that has the label kprof-injection=enabled. The cluster
  # must serve MutatingAdmissionPolicy. A pod opts out with the label kprof-injection=disabled.
  enabled: false
  # A container has a GPU if it has a resource claim, or a limit whose name starts with this.
  resourcePrefix: nvidia.com/
  # Further variables for those containers, such as KPROF_TRACE. A container's own values win.
  env: {}

nodeSelector: {}
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# How many nodes are upgraded at a time.
maxUnavailable: 10%
