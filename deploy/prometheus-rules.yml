# Example queries and alerts over the metrics of `kstrace export --format prometheus`.
groups:
  - name: kstrace
    rules:
      # How long nine nodes in ten took to start, for each kubelet version.
      - record: kubelet_version:kstrace_start_duration_seconds:p90
        expr: >
          quantile by (kubelet_version) (0.9,
            kstrace_start_duration_seconds * ignoring (kubelet_version, kernel) group_left (kubelet_version) kstrace_start_info)
      # What each cause cost the fleet in its nodes' latest boots.
      - record: id:kstrace_finding_lost_seconds:sum
        expr: sum by (id) (kstrace_finding_lost_seconds{severity!="info"})
      # Where the time goes.
      - record: milestone:kstrace_milestone_seconds:max
        expr: max by (milestone) (kstrace_milestone_seconds)

      - alert: NodeStartUnfinished
        expr: kstrace_start_finished == 0 and time() - kstrace_start_timestamp_seconds < 3600
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} did not finish starting. Run `sudo kstrace why` on it."
      - alert: NodeStartDelayed
        expr: >
          sum without (severity) (kstrace_finding_lost_seconds{severity!="info", id!="workload-stuck"}) > 15
          and ignoring (id) time() - kstrace_start_timestamp_seconds < 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.id }} cost {{ $labels.instance }} {{ $value | humanizeDuration }} of its start."
