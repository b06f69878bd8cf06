# Example rules for the metrics of `lprobe export`. Name this file under rule_files.
groups:
  - name: lprobe
    rules:
      # Tasks waiting for each lock, on average.
      - record: lock:lprobe_waiting_tasks:rate5m
        expr: sum by (instance, lock) (rate(lprobe_lock_wait_seconds_total[5m]))
      - record: lock:lprobe_wait_seconds:p99_5m
        expr: >
          histogram_quantile(0.99,
            sum by (instance, lock, le) (rate(lprobe_lock_wait_duration_seconds_bucket[5m])))
      # The share of all CPU time that goes on spinning.
      - record: instance:lprobe_spin:ratio5m
        expr: >
          sum by (instance) (rate(lprobe_spin_seconds_total[5m]))
            / count by (instance) (node_cpu_seconds_total{mode="idle"})
      - alert: TaskStuckOnLock
        expr: lprobe_longest_open_wait_seconds > 30
        annotations:
          summary: "A task on {{ $labels.instance }} is stuck on a lock; run lprobe contention there"
      - alert: TasksDeadlocked
        expr: lprobe_deadlocks > 0
        annotations:
          summary: "Tasks on {{ $labels.instance }} are in a deadlock; run lprobe contention there"
      - alert: CpusSpinningOnLocks
        expr: instance:lprobe_spin:ratio5m > 0.1
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} spends over a tenth of its CPU time spinning on locks"
      - alert: LprobeExportStalled
        expr: rate(lprobe_measured_seconds_total[5m]) == 0
        for: 5m
        annotations:
          summary: "lprobe's figures on {{ $labels.instance }} are no longer being updated"
