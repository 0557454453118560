# Alerts for txco. Name this file under rule_files in prometheus.yml.
groups:
  - name: txco
    rules:
      - alert: TxcoUnhealthy
        expr: txco_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store or the usage log is failing. /healthz says how.

      - alert: TxcoCertificateExpiring
        expr: txco_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate for {{ $labels.name }} has not been renewed, and expires within 14 days.

      - alert: TxcoConnectionLimitReached
        expr: rate(txco_refusals_total{reason="too_many_connections"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The listener {{ $labels.listener }} is refusing clients at a connection limit.

      - alert: TxcoRulesFailing
        expr: rate(txco_events_total{status=~"error|timeout|exhausted"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rules of the tenant {{ $labels.tenant }} are failing. See txco errors.

      - alert: TxcoSinkBehind
        expr: max without (instance) (txco_sink_oldest_pending_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} of {{ $labels.tenant }} is failing, paused or slow. txco sinks says which.

      - alert: TxcoSinkRejectedRecords
        expr: max without (instance) (txco_sink_rejected_records) > 0
        labels: {severity: warning}
        annotations:
          summary: The destination of the sink {{ $labels.sink }} of {{ $labels.tenant }} has refused records. See txco sinks rejected.

      - alert: TxcoStreamsFilling
        expr: increase(txco_errors_total{kind="stream"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The streams of {{ $labels.tenant }} are filling with records that must be kept. Once they are full, appends fail.

      - alert: TxcoStoreNotAnswering
        expr: txco_streams_staleness_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: The store does not answer, so the figures for streams and sinks are old.

      - alert: TxcoReloadFailed
        expr: txco_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: A reload refused a file, which may stop the next start. The log names it.

      - alert: TxcoNotifyQueueFilling
        expr: txco_store_notify_queue_ratio > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A session in PostgreSQL listens but does not read. The server's log names it once the queue is half full.

      - alert: TxcoDescriptorsRunningOut
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) txco_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of the file descriptors are in use.
