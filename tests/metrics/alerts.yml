# For promtool test rules. The instance "ill" has every fault, and "well" comes close to each.
rule_files:
  - ../../packaging/prometheus-alerts.yml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="larder",instance="ill"}', values: "1 0x9"}
      - {series: 'up{job="larder",instance="well"}', values: "1x9 0"}
      - {series: 'up{job="other",instance="well"}', values: "0x10"}
      - {series: 'larder_upstream_up{instance="ill",database="1"}', values: "1 0x9"}
      - {series: 'larder_upstream_nodes_down{instance="ill",database="1"}', values: "0 1x9"}
      - {series: 'larder_upstream_up{instance="ill",database="2"}', values: "1x10"}
      - {series: 'larder_upstream_nodes_down{instance="ill",database="2"}', values: "0 1x9"}
      - {series: 'larder_upstream_up{instance="well",database="1"}', values: "1x9 0"}
      - {series: 'larder_database_refused_writes_total{instance="ill",database="1"}', values: "0x8 1 1"}
      - {series: 'larder_database_refused_writes_total{instance="well",database="1"}', values: "0 7x9"}
      - {series: 'larder_limit_info{instance="ill",database="1",policy="noeviction"}', values: "1x10"}
      - {series: 'larder_limit_max_bytes{instance="ill",database="1"}', values: "100x10"}
      - {series: 'larder_limit_used_bytes{instance="ill",database="1"}', values: "91x10"}
      - {series: 'larder_limit_info{instance="well",database="1",policy="noeviction"}', values: "1x10"}
      - {series: 'larder_limit_max_bytes{instance="well",database="1"}', values: "100x10"}
      - {series: 'larder_limit_used_bytes{instance="well",database="1"}', values: "89x10"}
      - {series: 'larder_limit_info{instance="well",database="shared",policy="allkeys-lru"}', values: "1x10"}
      - {series: 'larder_limit_max_bytes{instance="well",database="shared"}', values: "100x10"}
      - {series: 'larder_limit_used_bytes{instance="well",database="shared"}', values: "100x10"}
      - {series: 'larder_connections_rejected_total{instance="ill"}', values: "0+1x10"}
      - {series: 'larder_connections_rejected_total{instance="well"}', values: "5x8 0 0"}
      - {series: 'larder_snapshot_failing{instance="ill"}', values: "0 1x9"}
      - {series: 'larder_snapshot_failing{instance="journal"}', values: "0x10"}
      - {series: 'larder_journal_failing{instance="journal"}', values: "0 1x9"}
      - {series: 'larder_snapshot_failing{instance="well"}', values: "1x8 0 0"}
      - {series: 'larder_last_reload_successful{instance="ill"}', values: "1 0x9"}
      - {series: 'larder_last_reload_successful{instance="well"}', values: "1x8 0 0"}
    promql_expr_test:
      - expr: sum by (alertname, instance, database) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="LarderDown",instance="ill"}', value: 1}
          - {labels: '{alertname="LarderUpstreamDown",instance="ill",database="1"}', value: 1}
          - {labels: '{alertname="LarderUpstreamNodeDown",instance="ill",database="2"}', value: 1}
          - {labels: '{alertname="LarderWritesRefused",instance="ill",database="1"}', value: 1}
          - {labels: '{alertname="LarderMemoryNearlyFull",instance="ill",database="1"}', value: 1}
          - {labels: '{alertname="LarderConnectionsRejected",instance="ill"}', value: 1}
          - {labels: '{alertname="LarderCannotSave",instance="ill"}', value: 1}
          - {labels: '{alertname="LarderCannotSave",instance="journal"}', value: 1}
          - {labels: '{alertname="LarderReloadRefused",instance="ill"}', value: 1}
