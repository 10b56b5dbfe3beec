# Example Prometheus rules. The thresholds suit a small team; adjust them.
groups:
  - name: cofferdam
    rules:
      - alert: CofferdamCannotWriteAuditLog
        expr: increase(cofferdam_audit_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Calls are being refused. Check the disk that holds the home folder.

      - alert: CofferdamPoolNotReady
        expr: cofferdam_pool_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No warm box is waiting, because boxes fail to start or calls use them up. /readyz is 503 only for the first.

      - alert: CofferdamServerErrors
        expr: >
          sum by (instance) (rate(cofferdam_calls_total{outcome="error"}[10m]))
          / sum by (instance) (rate(cofferdam_calls_total[10m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of calls fail in the server. Run cofferdam audit --outcome error.

      - alert: CofferdamCallsQueue
        expr: avg_over_time(cofferdam_pool_queued[10m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls wait for boxes. Raise --pool, or add memory or cores.

      - alert: CofferdamCallsRefusedAsBusy
        expr: sum by (instance) (increase(cofferdam_calls_total{outcome="busy"}[15m])) > 50
        labels: {severity: warning}
        annotations:
          summary: A subject is past its quota or its share of the audit log. Run cofferdam audit --outcome busy.

      - alert: CofferdamSlowReads
        expr: >
          histogram_quantile(0.95, sum by (instance, le)
          (rate(cofferdam_call_duration_seconds_bucket{tool="read_file"}[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One read in twenty takes over a second.

      - alert: CofferdamSuspiciousCall
        expr: increase(cofferdam_alerts_total{kind!="limit"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A call raised a {{ $labels.kind }} alert. Run cofferdam audit --alerts."

      - alert: CofferdamManyLimitHits
        expr: increase(cofferdam_limit_hits_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Calls keep hitting the {{ $labels.limit }} limit."

      - alert: CofferdamManyDenials
        expr: sum by (instance) (increase(cofferdam_denials_total[15m])) > 50
        labels: {severity: warning}
        annotations:
          summary: A caller is probing, or policy is too tight. Run cofferdam audit --outcome denied.

      - alert: CofferdamManyRefusedRequests
        expr: sum by (instance) (increase(cofferdam_refused_requests_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Many bad tokens or origins. Run cofferdam audit --outcome refused.

      - alert: CofferdamWebhookLosesAlerts
        expr: increase(cofferdam_webhook_deliveries_total{result!="delivered"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Alerts are not reaching the webhook. They are still in the audit log.
