# A Prometheus rule file. docs/operating.md says what to do about each alert.
# kube-scheduler has the scheduler_* names too: `and on (job, instance)` keeps bursar's, whatever its job is called.
groups:
  - name: bursar
    rules:
      - alert: BursarNoLeader
        expr: absent(leader_election_master_status{name="bursar"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No bursar replica leads, so none of its pods is being placed."}
      - alert: BursarNoStandby
        expr: count(leader_election_master_status{name="bursar"}) < 2
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Only one bursar replica is running."}
      - alert: BursarViewStale
        expr: bursar_watch_silence_seconds > 45
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "A watch of {{ $labels.instance }} hears nothing from the API server."}
      - alert: BursarSchedulingErrors
        expr: >-
          sum by (profile) (
            rate(scheduler_schedule_attempts_total{result="error"}[2m]) and on (job, instance) bursar_watch_silence_seconds
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Attempts to place pods of {{ $labels.profile }} keep ending in errors."}
      - alert: BursarBacklog
        expr: sum(scheduler_pending_pods{queue="active"} and on (job, instance) bursar_watch_silence_seconds) > 100
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Pods arrive faster than bursar binds them."}
      - alert: BursarLoopBlocked
        expr: >-
          increase(bursar_event_loop_blocked_seconds_count[10m])
          - ignoring (le) increase(bursar_event_loop_blocked_seconds_bucket{le=~"1|1.0"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Something held the event loop of {{ $labels.instance }} for over a second."}
      - alert: BursarPodsUntried
        expr: max(bursar_oldest_untried_pod_seconds) > 60
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "A pod has waited over a minute for its first attempt."}
      - alert: BursarPodsUnschedulable
        expr: sum(scheduler_pending_pods{queue="unschedulable"} and on (job, instance) bursar_watch_silence_seconds) > 0
        for: 30m
        labels: {severity: info}
        annotations: {summary: "Some pods fit on no node."}
      - alert: BursarPriceSourceStale
        expr: max by (source) (bursar_price_source_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The price source {{ $labels.source }} has not been read for over an hour."}
      - alert: BursarNodesUnpriced
        expr: max(bursar_unpriced_nodes) > 0 and max(bursar_cluster_cost_per_hour) > 0
        for: 30m
        labels: {severity: info}
        annotations: {summary: "Some nodes have a price and others have none."}
      - alert: BursarRebalanceStopped
        expr: bursar_rebalance_stopped == 1 and on (job, instance) leader_election_master_status{name="bursar"} == 1
        labels: {severity: warning}
        annotations: {summary: "After repeated failures, bursar makes no more {{ $labels.what }} until it is resumed."}
