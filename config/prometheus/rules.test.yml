# promtool test rules config/prometheus/rules.test.yml
# Each case lists every alert that fires, so a rule that fires out of turn fails it too.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy pair is quiet through a restart, a rush hour and a backlog that shrinks
    interval: 1m
    input_series:
      - {series: 'up{job="cardwatch", instance="a"}', values: 1x60 0 1x60}
      - {series: 'cardwatch_ready{job="cardwatch", instance="a"}', values: 1x60 0 0 1x60}
      - {series: 'cardwatch_transactions_total{job="cardwatch", instance="a"}', values: 0+6000x60 0+60000x60}
      - {series: 'cardwatch_transactions_total{job="cardwatch", instance="b"}', values: 0x120}
      - {series: 'cardwatch_alerts_total{job="cardwatch", instance="a"}', values: 0+60x60 0+600x60}
      - {series: 'cardwatch_rejects_total{job="cardwatch", instance="a"}', values: 0+10x60 0+100x60}
      - {series: 'cardwatch_lag_records{job="cardwatch", instance="a", stage="intake"}', values: 900000-5000x120}
      - {series: 'cardwatch_drifting{job="cardwatch", instance="a"}', values: 0x60 1x10 0x50}
      - {series: 'cardwatch_learning{job="cardwatch", instance="a"}', values: 1x120}
      - {series: 'cardwatch_model_age_seconds{job="cardwatch", owner="0"}', values: 3600x120}
      - {series: 'cardwatch_snapshot_timestamp_seconds{job="cardwatch", owner="0"}', values: 0+60x120}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: traffic stops
    interval: 1m
    input_series:
      - {series: 'cardwatch_transactions_total{job="cardwatch", instance="a"}', values: 0+100x20 2000x100}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 25m, exp_samples: []}
      - {expr: *firing, eval_time: 2h, exp_samples: [{labels: '{alertname="CardwatchNoTraffic"}', value: 1}]}

  - name: every worker is down
    interval: 1m
    input_series:
      - {series: 'up{job="cardwatch", instance="a"}', values: 0x30}
      - {series: 'up{job="cardwatch", instance="b"}', values: 0x30}
      - {series: 'up{job="node", instance="c"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="CardwatchWorkerDown"}', value: 2}
          - {labels: '{alertname="CardwatchNoTraffic"}', value: 1}

  - name: a worker stays unready
    interval: 1m
    input_series:
      - {series: 'cardwatch_ready{job="cardwatch", instance="a"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CardwatchWorkerNotReady"}', value: 1}]}

  - name: one stage falls behind, though neither worker's share is large
    interval: 1m
    input_series:
      - {series: 'cardwatch_lag_records{job="cardwatch", instance="a", stage="score"}', values: 0+30x30}
      - {series: 'cardwatch_lag_records{job="cardwatch", instance="b", stage="score"}', values: 0+30x30}
      - {series: 'cardwatch_lag_records{job="cardwatch", instance="a", stage="learn"}', values: 0+1x30}
    alert_rule_test:
      - alertname: CardwatchLagGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: cardwatch, stage: score, severity: critical}
            exp_annotations:
              summary: The score stage is falling behind.
              runbook: docs/runbook.md#cardwatchlaggrowing

  - name: rejects surge, but a few on a quiet deployment do not
    interval: 1m
    input_series:
      - {series: 'cardwatch_transactions_total{job="cardwatch", instance="a"}', values: 0+6000x60}
      - {series: 'cardwatch_rejects_total{job="cardwatch", instance="a"}', values: 0x30 0+300x30}
      - {series: 'cardwatch_transactions_total{job="cardwatch-small", instance="b"}', values: 0+5x60}
      - {series: 'cardwatch_rejects_total{job="cardwatch-small", instance="b"}', values: 0+1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - {expr: *firing, eval_time: 45m, exp_samples: [{labels: '{alertname="CardwatchRejectSurge"}', value: 1}]}

  - name: alerts surge in steady traffic
    interval: 1m
    input_series:
      - {series: 'cardwatch_transactions_total{job="cardwatch", instance="a"}', values: 0+6000x120}
      - {series: 'cardwatch_alerts_total{job="cardwatch", instance="a"}', values: 0+60x90 5700+300x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 90m, exp_samples: []}
      - {expr: *firing, eval_time: 105m, exp_samples: [{labels: '{alertname="CardwatchAlertSurge"}', value: 1}]}

  - name: drift lasts
    interval: 1m
    input_series:
      - {series: 'cardwatch_drifting{job="cardwatch", instance="a"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="CardwatchDrift"}', value: 1}]}

  - name: an old model is stale unless it is fixed
    interval: 1m
    input_series:
      - {series: 'cardwatch_model_age_seconds{job="cardwatch", owner="0"}', values: 300000x60}
      - {series: 'cardwatch_learning{job="cardwatch", instance="a"}', values: 1x60}
      - {series: 'cardwatch_model_age_seconds{job="cardwatch-fixed", owner="0"}', values: 300000x60}
      - {series: 'cardwatch_learning{job="cardwatch-fixed", instance="b"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="CardwatchModelStale"}', value: 1}]}

  - name: one owner's snapshots stop
    interval: 1m
    input_series:
      - {series: 'cardwatch_transactions_total{job="cardwatch", instance="a"}', values: 0+6000x120}
      - {series: 'cardwatch_snapshot_timestamp_seconds{job="cardwatch", owner="0"}', values: 0+60x120}
      - {series: 'cardwatch_snapshot_timestamp_seconds{job="cardwatch", owner="1"}', values: 0x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 70m, exp_samples: []}
      - {expr: *firing, eval_time: 80m, exp_samples: [{labels: '{alertname="CardwatchSnapshotStale"}', value: 1}]}
