# Prometheus rules for kprofd's metrics. docs/operate/prometheus.md explains them.
groups:
  - name: kprof
    rules:
      # A daemon that never started has no metrics, and is known only by the name of its scrape job.
      - alert: KprofDaemonDown
        expr: |
          up{job=~".*kprof.*"} == 0
            or (up == 0 and on (job, instance) last_over_time(kprof_build_info[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "kprofd on {{ $labels.instance }} is down, or cannot be reached"
          description: Programs there lose records once their buffers are full. See kprofd --check and its log.

      - alert: KprofRecordsDropped
        expr: |
          sum by (job, instance, cause) (increase(kprof_records_dropped_total{imported=""}[10m]))
            > on (job, instance) group_left
          0.001 * sum by (job, instance) (increase(kprof_records_stored_total{imported=""}[10m]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses records ({{ $labels.cause }})"
          description: Its times and counts are too low. kprofctl status shows in which programs.

      - alert: KprofSourceSilent
        expr: kprof_sources{state="silent"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} source(s) on {{ $labels.instance }} report no GPU work"
          description: A program hangs or is idle, or another profiler took over. See kprofctl status.

      - alert: KprofSourceStoodDown
        expr: kprof_sources{state="stood_down"} > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} source(s) on {{ $labels.instance }} cannot be traced"
          description: Their GPUs look idle here. kprofctl status gives the reason.

      - alert: KprofStoreFailing
        expr: kprof_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "kprofd on {{ $labels.instance }} cannot {{ $labels.operation }} its store"
          description: journalctl -u kprofd gives the cause.

      - alert: KprofStoreRecovered
        expr: kprof_store_recovery_time_seconds > 0 and time() - kprof_store_recovery_time_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} was damaged, removed or replaced"
          description: kprofd goes on, but older data may be missing. See kprofctl status, and check the disk.

      - alert: KprofFleetLagging
        expr: kprof_fleet_lag_seconds > 600 and kprof_fleet_failing == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot send to the fleet, which is {{ $value | humanizeDuration }} behind"
          description: Its store keeps the data meanwhile. kprofctl status gives the cause.

  # A slow GPU makes its peers wait in their communication kernels, so all of them look equally
  # busy. What sets it apart is that the same compute kernels take longer.
  - name: kprof-peers
    rules:
      - record: job_gpu:kprof_compute_launches:rate10m
        expr: |
          max by (job, instance, gpu, UUID, modelName, hpc_job, namespace) (kprof_job_info{UUID!="", hpc_job!=""})
            * on (job, instance, UUID) group_left
          sum by (job, instance, UUID) (rate(kprof_kernel_launches_total{class=~"gemm|conv|attention"}[10m]))
            > 0

      # Peers have the same job and model, and within 5% the job's usual rate of launches.
      - record: job_gpu:kprof_compute_seconds_per_launch:ratio_rate10m
        expr: |
          (
            sum by (job, instance, UUID) (rate(kprof_kernel_seconds_total{class=~"gemm|conv|attention"}[10m]))
              / on (job, instance, UUID) group_right
            job_gpu:kprof_compute_launches:rate10m
          )
          and
          abs(
            job_gpu:kprof_compute_launches:rate10m
              / on (hpc_job, namespace, modelName) group_left
            quantile by (hpc_job, namespace, modelName) (0.5, job_gpu:kprof_compute_launches:rate10m)
            - 1
          ) < 0.05

      - alert: KprofGpuSlowerThanPeers
        expr: |
          job_gpu:kprof_compute_seconds_per_launch:ratio_rate10m
            / on (hpc_job, namespace, modelName) group_left
          quantile by (hpc_job, namespace, modelName) (0.5, job_gpu:kprof_compute_seconds_per_launch:ratio_rate10m)
            - 1 > 0.1
          and on (hpc_job, namespace, modelName)
          count by (hpc_job, namespace, modelName) (job_gpu:kprof_compute_seconds_per_launch:ratio_rate10m) >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} of {{ $labels.instance }} takes {{ $value | humanizePercentage }}
            longer than its peers in job {{ $labels.hpc_job }}
          description: Check its clocks, temperature and power limit.

  - name: kprof-steps
    rules:
      - record: hpc_job:kprof_seconds_per_step:ratio_rate5m
        expr: |
          sum by (hpc_job, namespace) (rate(kprof_step_seconds_total{hpc_job!=""}[5m]))
            / (sum by (hpc_job, namespace) (rate(kprof_steps_total{hpc_job!=""}[5m])) > 0)

      # The median of an earlier half hour is not moved by a checkpoint, and follows slow drift.
      - alert: KprofJobStepsSlower
        expr: |
          hpc_job:kprof_seconds_per_step:ratio_rate5m
            / quantile_over_time(0.5, hpc_job:kprof_seconds_per_step:ratio_rate5m[30m] offset 15m)
            - 1 > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The steps of job {{ $labels.hpc_job }} take {{ $value | humanizePercentage }} longer than before"
          description: kprofctl changes --since 2h gives the time, the cause and the rank.

      # A rank that writes a checkpoint looks the same, so raise the 600 s if yours take longer.
      # The last term finds a node whose ranks are all behind those of another.
      - alert: KprofJobHangs
        expr: |
          min by (hpc_job, namespace) (kprof_job_quiet_seconds) > 600
          and on (hpc_job, namespace) (
            kprof_job_ranks_behind > 0
              or max by (hpc_job, namespace, communicator) (kprof_job_collectives_issued)
               > min by (hpc_job, namespace, communicator) (kprof_job_collectives_issued)
          )
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.hpc_job }} has ranks behind, and has made no progress for {{ $value | humanizeDuration }}"
          description: kprofctl hang --job names the ranks that the others wait for.
