# For `promtool test rules`. Each alert must be quiet at first, and then fire.
rule_files: [../config/chart/monitoring/alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'paddock_leader{pod="a"}', values: 1x10 0x20}
  - {series: 'paddock_leader{pod="b"}', values: 0x30}
  alert_rule_test:
  - {alertname: PaddockHasNoLeader, eval_time: 14m}
  - alertname: PaddockHasNoLeader
    eval_time: 17m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No replica of Paddock leads, so used runners are not replaced. Run paddock doctor."}
- interval: 1m
  input_series:
  - {series: 'paddock_pool_ready{namespace="ci",pool="build"}', values: 1x20 0x30}
  alert_rule_test:
  - {alertname: PaddockPoolNotReady, eval_time: 30m}
  - alertname: PaddockPoolNotReady
    eval_time: 40m
    exp_alerts:
    - exp_labels: {namespace: ci, pool: build, severity: warning}
      exp_annotations: {summary: "A pool is not ready. Run: paddock why -n ci build"}
- interval: 1m
  input_series:
  - {series: 'paddock_pool_saturated{namespace="ci",pool="build"}', values: 0x40 1x40}
  alert_rule_test:
  - {alertname: PaddockPoolSaturated, eval_time: 60m}
  - alertname: PaddockPoolSaturated
    eval_time: 75m
    exp_alerts:
    - exp_labels: {namespace: ci, pool: build, severity: info}
      exp_annotations: {summary: "Pool ci/build is at its cap or at its share of a quota. paddock why says which."}
- interval: 1m
  input_series:
  - {series: 'paddock_jobs_total{namespace="ci",pool="build",result="interrupted"}', values: 0x10 1x30 5x10}
  - {series: 'paddock_jobs_total{namespace="ci",pool="build",result="failure"}', values: 0+9x50}
  alert_rule_test:
  - {alertname: PaddockJobsInterrupted, eval_time: 35m}
  - alertname: PaddockJobsInterrupted
    eval_time: 45m
    exp_alerts:
    - exp_labels: {namespace: ci, pool: build, severity: warning}
      exp_annotations: {summary: "Jobs of pool ci/build are being killed. Its JobInterrupted Events say by what."}
- interval: 1m
  input_series:
  - {series: 'paddock_token_expiry_timestamp_seconds{namespace="ci",pool="build"}', values: 3600x60}
  alert_rule_test:
  - {alertname: PaddockTokenExpiring, eval_time: 35m}
  - alertname: PaddockTokenExpiring
    eval_time: 50m
    exp_alerts:
    - exp_labels: {namespace: ci, pool: build, severity: warning}
      exp_annotations: {summary: "A pool's registration token is not being renewed. Run: paddock why -n ci build"}
- interval: 1m
  input_series:
  - {series: 'paddock_github_quota_remaining{owner="acme",quota="q"}', values: 5000-100x50 0x10}
  - {series: 'paddock_github_quota_limit{owner="acme",quota="q"}', values: 5000x60}
  alert_rule_test:
  - {alertname: PaddockGitHubQuotaLow, eval_time: 45m}
  - alertname: PaddockGitHubQuotaLow
    eval_time: 55m
    exp_alerts:
    - exp_labels: {owner: acme, quota: q, severity: warning}
      exp_annotations: {summary: "The GitHub quota for acme is nearly spent. Give Paddock an App of its own."}
- interval: 1m
  input_series:
  - {series: 'paddock_reconcile_errors_total{namespace="ci",pool="build"}', values: 0x5 1x30 2+15x30}
  alert_rule_test:
  - {alertname: PaddockReconcileErrors, eval_time: 30m}
  - alertname: PaddockReconcileErrors
    eval_time: 60m
    exp_alerts:
    - exp_labels: {namespace: ci, pool: build, severity: warning}
      exp_annotations: {summary: "Writes for a pool keep failing. Run: paddock why -n ci build"}
- interval: 1m
  input_series:
  - {series: 'paddock_pool_warning{namespace="ci",pool="build",condition="Expiring"}', values: 0x10 1x50}
  - {series: 'paddock_pool_warning{namespace="ci",pool="build",condition="NoDemandSource"}', values: 0x10 1x50}
  alert_rule_test:
  - {alertname: PaddockPoolNeedsAttention, eval_time: 35m}
  - {alertname: PaddockPoolWakesSlowly, eval_time: 35m}
  - alertname: PaddockPoolNeedsAttention
    eval_time: 45m
    exp_alerts:
    - exp_labels: {namespace: ci, pool: build, condition: Expiring, severity: warning}
      exp_annotations: {summary: "A pool's condition Expiring needs a person. Run: paddock why -n ci build"}
  - alertname: PaddockPoolWakesSlowly
    eval_time: 45m
    exp_alerts:
    - exp_labels: {namespace: ci, pool: build, severity: info}
      exp_annotations: {summary: "A pool at zero is not told of its jobs. Run: paddock why -n ci build"}
- interval: 1m
  input_series:
  - {series: 'paddock_task_phase{namespace="ci",task="nightly",phase="Running",scheduled="true"}', values: 1x10 stale}
  - {series: 'paddock_task_phase{namespace="ci",task="nightly",phase="Failed",scheduled="true"}', values: _x11 1x10}
  - {series: 'paddock_task_phase{namespace="ci",task="once",phase="Failed",scheduled="false"}', values: 1x20}
  alert_rule_test:
  - {alertname: PaddockTaskFailed, eval_time: 5m}
  - alertname: PaddockTaskFailed
    eval_time: 15m
    exp_alerts:
    - exp_labels: {namespace: ci, task: nightly, severity: warning}
      exp_annotations: {summary: "The latest run of task nightly has failed. Run: paddock status --tasks -n ci"}
- interval: 1m
  input_series:
  - {series: paddock_store_backlog, values: 0x5 3x10 0 9x40}
  - {series: paddock_store_dropped_records_total, values: 0x50 2x10}
  alert_rule_test:
  - {alertname: PaddockStoreUnavailable, eval_time: 40m}
  - {alertname: PaddockRecordsDropped, eval_time: 40m}
  - alertname: PaddockStoreUnavailable
    eval_time: 55m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "Records of jobs are waiting for the store. Run: paddock doctor, and look at its volume."}
  - alertname: PaddockRecordsDropped
    eval_time: 55m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "Records of jobs are being lost, because the store has been away for too long. Run: paddock doctor"}
