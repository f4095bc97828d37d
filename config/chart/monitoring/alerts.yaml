groups:
- name: paddock
  rules:
  - alert: PaddockHasNoLeader
    expr: absent(paddock_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of Paddock leads, so used runners are not replaced. Run paddock doctor.
  - alert: PaddockPoolNotReady
    expr: max by (namespace, pool) (paddock_pool_ready) == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "A pool is not ready. Run: paddock why -n {{ $labels.namespace }} {{ $labels.pool }}"
  - alert: PaddockPoolNeedsAttention
    expr: max by (namespace, pool, condition) (paddock_pool_warning{condition!="NoDemandSource"}) == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "A pool's condition {{ $labels.condition }} needs a person. Run: paddock why -n {{ $labels.namespace }} {{ $labels.pool }}"
  - alert: PaddockPoolWakesSlowly
    expr: max by (namespace, pool) (paddock_pool_warning{condition="NoDemandSource"}) == 1
    for: 30m
    labels: {severity: info}
    annotations:
      summary: "A pool at zero is not told of its jobs. Run: paddock why -n {{ $labels.namespace }} {{ $labels.pool }}"
  - alert: PaddockPoolSaturated
    expr: max by (namespace, pool) (paddock_pool_saturated) == 1
    for: 30m
    labels: {severity: info}
    annotations:
      summary: "Pool {{ $labels.namespace }}/{{ $labels.pool }} is at its cap or at its share of a quota. paddock why says which."
  - alert: PaddockJobsInterrupted
    expr: sum by (namespace, pool) (increase(paddock_jobs_total{result="interrupted"}[30m])) >= 3
    labels: {severity: warning}
    annotations:
      summary: "Jobs of pool {{ $labels.namespace }}/{{ $labels.pool }} are being killed. Its JobInterrupted Events say by what."
  # A token is replaced when about half an hour is left.
  - alert: PaddockTokenExpiring
    expr: max by (namespace, pool) (paddock_token_expiry_timestamp_seconds) - time() < 15 * 60
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: "A pool's registration token is not being renewed. Run: paddock why -n {{ $labels.namespace }} {{ $labels.pool }}"
  - alert: PaddockGitHubQuotaLow
    expr: min by (owner, quota) (paddock_github_quota_remaining / paddock_github_quota_limit) < 0.1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The GitHub quota for {{ $labels.owner }} is nearly spent. Give Paddock an App of its own."
  # Whoever starts a task with no schedule sees how it ends.
  - alert: PaddockTaskFailed
    expr: max by (namespace, task) (paddock_task_phase{phase=~"Failed|Error", scheduled="true"})
    labels: {severity: warning}
    annotations:
      summary: "The latest run of task {{ $labels.task }} has failed. Run: paddock status --tasks -n {{ $labels.namespace }}"
  - alert: PaddockReconcileErrors
    expr: sum by (namespace, pool) (rate(paddock_reconcile_errors_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "Writes for a pool keep failing. Run: paddock why -n {{ $labels.namespace }} {{ $labels.pool }}"
  - alert: PaddockStoreUnavailable
    expr: max(paddock_store_backlog) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "Records of jobs are waiting for the store. Run: paddock doctor, and look at its volume."
  - alert: PaddockRecordsDropped
    expr: sum(increase(paddock_store_dropped_records_total[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: "Records of jobs are being lost, because the store has been away for too long. Run: paddock doctor"
