# promtool test rules alerts_test.yml.
rule_files: [alerts.yml]
group_eval_order: [kprof, kprof-peers]
evaluation_interval: 1m
tests:
  - name: drops count when they are more than a few, and not in an import
    interval: 1m
    input_series:
      - {series: 'kprof_records_stored_total{instance="a"}', values: 0+60000x40}
      - {series: 'kprof_records_dropped_total{instance="a",cause="buffer_full"}', values: 0x9 5000x30}
      - {series: 'kprof_records_dropped_total{instance="a",cause="invalid"}', values: 0+1x40}
      - {series: 'kprof_records_dropped_total{instance="a",cause="limit",imported="true"}', values: 0+9000x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: KprofRecordsDropped}
      - eval_time: 11m
        alertname: KprofRecordsDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: buffer_full}
            exp_annotations:
              summary: a loses records (buffer_full)
              description: Its times and counts are too low. kprofctl status shows in which programs.
      - {eval_time: 25m, alertname: KprofRecordsDropped}

  - name: a short silence is no alarm, and a long one is
    interval: 1m
    input_series:
      - {series: 'kprof_sources{instance="a",state="silent"}', values: 1x10 0x4 2x20}
      - {series: 'kprof_sources{instance="a",state="paused"}', values: 1x40}
      - {series: 'kprof_sources{instance="b",state="stood_down"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 25m, alertname: KprofSourceSilent}
      - eval_time: 32m
        alertname: KprofSourceSilent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: silent}
            exp_annotations:
              summary: 2 source(s) on a report no GPU work
              description: A program hangs or is idle, or another profiler took over. See kprofctl status.
      - {eval_time: 10m, alertname: KprofSourceStoodDown}
      - eval_time: 16m
        alertname: KprofSourceStoodDown
        exp_alerts:
          - exp_labels: {severity: info, instance: b, state: stood_down}
            exp_annotations:
              summary: 1 source(s) on b cannot be traced
              description: Their GPUs look idle here. kprofctl status gives the reason.

  - name: a store that stays unwritable
    interval: 1m
    input_series:
      - {series: 'kprof_store_failing{instance="a",operation="write"}', values: 1 0 0 1x5}
      - {series: 'kprof_store_failing{instance="a",operation="read"}', values: 0x8}
    alert_rule_test:
      - {eval_time: 3m, alertname: KprofStoreFailing}
      - eval_time: 6m
        alertname: KprofStoreFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, operation: write}
            exp_annotations:
              summary: kprofd on a cannot write its store
              description: journalctl -u kprofd gives the cause.

  - name: a recovery of the store, for an hour
    interval: 1m
    input_series:
      - {series: 'kprof_store_recovery_time_seconds{instance="a"}', values: 0x4 300x70}
    alert_rule_test:
      - {eval_time: 3m, alertname: KprofStoreRecovered}
      - eval_time: 6m
        alertname: KprofStoreRecovered
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The store of a was damaged, removed or replaced
              description: kprofd goes on, but older data may be missing. See kprofctl status, and check the disk.
      - {eval_time: 70m, alertname: KprofStoreRecovered}

  - name: a long outage of the fleet, but not a short one or a long interval
    interval: 1m
    input_series:
      - {series: 'kprof_fleet_lag_seconds{instance="a"}', values: 0+60x20}
      - {series: 'kprof_fleet_failing{instance="a"}', values: 1x20}
      - {series: 'kprof_fleet_lag_seconds{instance="b"}', values: 0+60x20}
      - {series: 'kprof_fleet_failing{instance="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: KprofFleetLagging}
      - eval_time: 12m
        alertname: KprofFleetLagging
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a cannot send to the fleet, which is 12m 0s behind
              description: Its store keeps the data meanwhile. kprofctl status gives the cause.

  - name: only a kprofd that stays down
    interval: 1m
    input_series:
      - {series: 'up{job="kprof",instance="never started"}', values: 0x20}
      - {series: 'up{job="kprof",instance="restarted"}', values: 1x7 0x2 1x10}
      - {series: 'up{job="pods",instance="died"}', values: 1x3 0x16}
      - {series: 'kprof_build_info{job="pods",instance="died",version="0.1.0"}', values: 1x3 stale}
      - {series: 'up{job="pods",instance="something else"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: KprofDaemonDown}
      - eval_time: 10m
        alertname: KprofDaemonDown
        exp_alerts:
          - exp_labels: {severity: critical, job: kprof, instance: never started}
            exp_annotations:
              summary: kprofd on never started is down, or cannot be reached
              description: &down Programs there lose records once their buffers are full. See kprofd --check and its log.
          - exp_labels: {severity: critical, job: pods, instance: died}
            exp_annotations:
              summary: kprofd on died is down, or cannot be reached
              description: *down

  - name: only the slow one among GPUs that do the same work
    interval: 1m
    input_series:
      # Peers on two nodes. One has two pods, one is a little slow, and waits count for nothing.
      - {series: 'kprof_job_info{instance="a",UUID="a0",gpu="0",modelName="H100",hpc_job="7",pod="p"}', values: 1x30}
      - {series: 'kprof_job_info{instance="a",UUID="a0",gpu="0",modelName="H100",hpc_job="7",pod="q"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="a",UUID="a0",class="gemm"}', values: 0+40x30}
      - {series: 'kprof_kernel_launches_total{instance="a",UUID="a0",class="gemm"}', values: 0+6000x30}
      - {series: 'kprof_job_info{instance="a",UUID="a1",gpu="1",modelName="H100",hpc_job="7"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="a",UUID="a1",class="gemm"}', values: 0+40x30}
      - {series: 'kprof_kernel_launches_total{instance="a",UUID="a1",class="gemm"}', values: 0+6000x30}
      - {series: 'kprof_job_info{instance="a",UUID="a2",gpu="2",modelName="H100",hpc_job="7"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="a",UUID="a2",class="gemm"}', values: 0+40x30}
      - {series: 'kprof_kernel_launches_total{instance="a",UUID="a2",class="gemm"}', values: 0+6000x30}
      - {series: 'kprof_job_info{instance="b",UUID="b0",gpu="0",modelName="H100",hpc_job="7"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="b",UUID="b0",class="gemm"}', values: 0+43x30}
      - {series: 'kprof_kernel_launches_total{instance="b",UUID="b0",class="gemm"}', values: 0+6000x30}
      - {series: 'kprof_kernel_seconds_total{instance="a",UUID="a1",class="communication"}', values: 0+19x30}
      # The slow one.
      - {series: 'kprof_job_info{instance="b",UUID="b1",gpu="1",modelName="H100",hpc_job="7"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="b",UUID="b1",class="gemm"}', values: 0+50x30}
      - {series: 'kprof_kernel_launches_total{instance="b",UUID="b1",class="gemm"}', values: 0+6000x30}
      # Another stage of a pipeline, with fewer and longer kernels.
      - {series: 'kprof_job_info{instance="b",UUID="b2",gpu="2",modelName="H100",hpc_job="7"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="b",UUID="b2",class="gemm"}', values: 0+40x30}
      - {series: 'kprof_kernel_launches_total{instance="b",UUID="b2",class="gemm"}', values: 0+3000x30}
      # An older model.
      - {series: 'kprof_job_info{instance="c",UUID="c0",gpu="0",modelName="A100",hpc_job="7"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="c",UUID="c0",class="gemm"}', values: 0+58x30}
      - {series: 'kprof_kernel_launches_total{instance="c",UUID="c0",class="gemm"}', values: 0+6000x30}
      # A job of the same name in a namespace has no peers here.
      - {series: 'kprof_job_info{instance="e",UUID="e0",gpu="0",modelName="H100",hpc_job="7",namespace="n"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="e",UUID="e0",class="gemm"}', values: 0+58x30}
      - {series: 'kprof_kernel_launches_total{instance="e",UUID="e0",class="gemm"}', values: 0+6000x30}
      # Another job, whose two GPUs are too few to tell which is odd.
      - {series: 'kprof_job_info{instance="d",UUID="d0",gpu="0",modelName="H100",hpc_job="8"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="d",UUID="d0",class="gemm"}', values: 0+30x30}
      - {series: 'kprof_kernel_launches_total{instance="d",UUID="d0",class="gemm"}', values: 0+6000x30}
      - {series: 'kprof_job_info{instance="d",UUID="d1",gpu="1",modelName="H100",hpc_job="8"}', values: 1x30}
      - {series: 'kprof_kernel_seconds_total{instance="d",UUID="d1",class="gemm"}', values: 0+55x30}
      - {series: 'kprof_kernel_launches_total{instance="d",UUID="d1",class="gemm"}', values: 0+6000x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: KprofGpuSlowerThanPeers}
      - eval_time: 25m
        alertname: KprofGpuSlowerThanPeers
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, gpu: "1", UUID: b1, modelName: H100, hpc_job: "7"}
            exp_annotations:
              summary: GPU 1 of b takes 25% longer than its peers in job 7
              description: Check its clocks, temperature and power limit.

  - name: only the job whose steps stay slower
    interval: 1m
    input_series:
      # From minute 60 on, its two GPUs take 480 steps a minute instead of 600.
      - {series: 'kprof_steps_total{instance="a",UUID="a0",hpc_job="7"}', values: 0+600x60 36480+480x40}
      - {series: 'kprof_step_seconds_total{instance="a",UUID="a0",hpc_job="7"}', values: 0+60x101}
      - {series: 'kprof_steps_total{instance="b",UUID="b0",hpc_job="7"}', values: 0+600x60 36480+480x40}
      - {series: 'kprof_step_seconds_total{instance="b",UUID="b0",hpc_job="7"}', values: 0+60x101}
      # A job of the same name in a namespace is steady.
      - {series: 'kprof_steps_total{instance="e",UUID="e0",hpc_job="7",namespace="n"}', values: 0+6000x101}
      - {series: 'kprof_step_seconds_total{instance="e",UUID="e0",hpc_job="7",namespace="n"}', values: 0+60x101}
      # One step takes a whole minute.
      - {series: 'kprof_steps_total{instance="c",UUID="c0",hpc_job="8"}', values: 0+600x70 42001+600x30}
      - {series: 'kprof_step_seconds_total{instance="c",UUID="c0",hpc_job="8"}', values: 0+60x101}
      # It has ended.
      - {series: 'kprof_steps_total{instance="d",UUID="d0",hpc_job="9"}', values: 0+600x60 36000x40}
      - {series: 'kprof_step_seconds_total{instance="d",UUID="d0",hpc_job="9"}', values: 0+60x60 3600x40}
    alert_rule_test:
      - {eval_time: 65m, alertname: KprofJobStepsSlower}
      - eval_time: 82m
        alertname: KprofJobStepsSlower
        exp_alerts:
          - exp_labels: {severity: warning, hpc_job: "7"}
            exp_annotations:
              summary: The steps of job 7 take 25% longer than before
              description: kprofctl changes --since 2h gives the time, the cause and the rank.

  - name: a job hangs if ranks are behind for ten minutes, on one node or between nodes
    interval: 1m
    input_series:
      - {series: 'kprof_job_quiet_seconds{instance="a",hpc_job="rank"}', values: 0+60x20}
      - {series: 'kprof_job_ranks_behind{instance="a",hpc_job="rank"}', values: 1x20}
      - {series: 'kprof_job_quiet_seconds{instance="a",hpc_job="node"}', values: 0+60x20}
      - {series: 'kprof_job_quiet_seconds{instance="b",hpc_job="node"}', values: 0+60x20}
      - {series: 'kprof_job_collectives_issued{instance="a",hpc_job="node",communicator="7"}', values: 41x20}
      - {series: 'kprof_job_collectives_issued{instance="b",hpc_job="node",communicator="7"}', values: 40x20}
      - {series: 'kprof_job_quiet_seconds{instance="a",hpc_job="pause"}', values: 0+60x20}
      - {series: 'kprof_job_ranks_behind{instance="a",hpc_job="pause"}', values: 0x20}
      - {series: 'kprof_job_collectives_issued{instance="a",hpc_job="pause",communicator="8"}', values: 9x20}
      - {series: 'kprof_job_quiet_seconds{instance="a",hpc_job="checkpoint"}', values: 0+60x8 0x11}
      - {series: 'kprof_job_ranks_behind{instance="a",hpc_job="checkpoint"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: KprofJobHangs}
      - eval_time: 12m
        alertname: KprofJobHangs
        exp_alerts:
          - exp_labels: {severity: critical, hpc_job: rank}
            exp_annotations:
              summary: Job rank has ranks behind, and has made no progress for 12m 0s
              description: kprofctl hang --job names the ranks that the others wait for.
          - exp_labels: {severity: critical, hpc_job: node}
            exp_annotations:
              summary: Job node has ranks behind, and has made no progress for 12m 0s
              description: kprofctl hang --job names the ranks that the others wait for.
