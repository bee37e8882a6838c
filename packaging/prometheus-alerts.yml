# Alert rules for Prometheus. List this file under rule_files, and name the scrape job "larder".
# metrics.md in Larder's manual explains the metrics.
groups:
  - name: larder
    rules:
      - alert: LarderDown
        expr: up{job="larder"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: larderd on {{ $labels.instance }} does not answer.
          description: Linked clients can still read, but every write fails. See the daemon's log.

      - alert: LarderUpstreamDown
        expr: larder_upstream_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The upstream of database {{ $labels.database }} on {{ $labels.instance }} is down.
          description: Writes fail, and reads fail or are stale. larder-cli info upstream says why.

      - alert: LarderUpstreamNodeDown
        expr: larder_upstream_nodes_down > 0 and larder_upstream_up == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Database {{ $labels.database }} on {{ $labels.instance }} has lost an upstream master.
          description: That master's keys are unavailable. larder-cli info upstream says why.

      - alert: LarderWritesRefused
        expr: increase(larder_database_refused_writes_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Database {{ $labels.database }} on {{ $labels.instance }} refuses writes for memory.
          description: Raise its maxmemory, delete keys, or choose a policy that evicts.

      # Under any other policy, a full cache is the normal state.
      - alert: LarderMemoryNearlyFull
        expr: >
          larder_limit_used_bytes / larder_limit_max_bytes > 0.9
          and ignoring (policy) larder_limit_info{policy="noeviction"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The limit of database {{ $labels.database }} on {{ $labels.instance }} is over 90% full.
          description: Its policy is noeviction, so writes will soon be refused.

      - alert: LarderConnectionsRejected
        expr: increase(larder_connections_rejected_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: larderd on {{ $labels.instance }} turns clients away.
          description: Raise maxclients or the limit on open files, or look for leaked handles.

      - alert: LarderCannotSave
        expr: larder_snapshot_failing == 1 or larder_journal_failing == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: larderd on {{ $labels.instance }} cannot write to its disk.
          description: A reboot would lose writes. larder-cli info persistence says why.

      - alert: LarderReloadRefused
        expr: larder_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: larderd on {{ $labels.instance }} refused its configuration file.
          description: It keeps the old settings, and may fail to restart. The log has the cause.
