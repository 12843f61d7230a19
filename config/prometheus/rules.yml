# docs/runbook.md has an entry for each alert, and rules.test.yml has their tests.
groups:
  - name: cardwatch
    rules:
      - record: job:cardwatch_transactions:rate10m
        expr: sum by (job) (rate(cardwatch_transactions_total[10m]))
      - record: job:cardwatch_rejects:rate10m
        expr: sum by (job) (rate(cardwatch_rejects_total[10m]))
      - record: job:cardwatch_alerts:rate10m
        expr: sum by (job) (rate(cardwatch_alerts_total[10m]))
      - record: job_stage:cardwatch_lag_records:sum
        expr: sum by (job, stage) (cardwatch_lag_records)

      - alert: CardwatchWorkerDown
        expr: up{job=~"cardwatch.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#cardwatchworkerdown

      - alert: CardwatchWorkerNotReady
        expr: cardwatch_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is up, but not scoring."
          runbook: docs/runbook.md#cardwatchworkernotready

      # The second half holds when every worker is down, and so there is no rate at all.
      - alert: CardwatchNoTraffic
        expr: |
          job:cardwatch_transactions:rate10m == 0
          or (count by (job) (up{job=~"cardwatch.*"}) unless job:cardwatch_transactions:rate10m)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No transaction has been scored for 15 minutes.
          runbook: docs/runbook.md#cardwatchnotraffic

      - alert: CardwatchLagGrowing
        expr: |
          job_stage:cardwatch_lag_records:sum > 1000
          and deriv(job_stage:cardwatch_lag_records:sum[10m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.stage }} stage is falling behind."
          runbook: docs/runbook.md#cardwatchlaggrowing

      # Over 1% of the input, and over 20 records in the ten minutes.
      - alert: CardwatchRejectSurge
        expr: |
          job:cardwatch_rejects:rate10m > 0.01 * (job:cardwatch_rejects:rate10m + job:cardwatch_transactions:rate10m)
          and job:cardwatch_rejects:rate10m > 20 / 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the input is being rejected.
          runbook: docs/runbook.md#cardwatchrejectsurge

      # Per transaction, so that a busy hour is no surge, and against the deployment's own past,
      # so that it holds for any alert_grade.
      - alert: CardwatchAlertSurge
        expr: |
          job:cardwatch_alerts:rate10m / job:cardwatch_transactions:rate10m
            > 3 * sum_over_time(job:cardwatch_alerts:rate10m[1d] offset 30m)
                / sum_over_time(job:cardwatch_transactions:rate10m[1d] offset 30m)
          and job:cardwatch_alerts:rate10m > 50 / 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Alerts per transaction are over three times those of the past day.
          runbook: docs/runbook.md#cardwatchalertsurge

      - alert: CardwatchDrift
        expr: max by (job) (cardwatch_drifting) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The population's spending has left its habit.
          runbook: docs/runbook.md#cardwatchdrift

      # A fixed model is old by choice.
      - alert: CardwatchModelStale
        expr: |
          max by (job) (cardwatch_model_age_seconds) > 3 * 86400
          and min by (job) (cardwatch_learning) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A shard's model is over three days behind its transactions.
          runbook: docs/runbook.md#cardwatchmodelstale

      - alert: CardwatchSnapshotStale
        expr: time() - max by (job, owner) (cardwatch_snapshot_timestamp_seconds) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Owner {{ $labels.owner }} has had no snapshot for over an hour."
          runbook: docs/runbook.md#cardwatchsnapshotstale
