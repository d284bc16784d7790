# Example Prometheus rules. Every server reports the whole installation, hence max() and never sum() across targets.
groups:
  - name: tillwatch
    rules:
      - alert: TillwatchUnreachable
        expr: absent(tillwatch_database_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No server answers /metrics, so webhooks are probably not being taken.
      - alert: TillwatchDatabaseDown
        expr: min(tillwatch_database_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A server cannot reach PostgreSQL, and answers webhooks with 503. Run tillwatch doctor.
      - alert: TillwatchNoWorker
        expr: max(tillwatch_processes{role="worker"}) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No worker is alive. Events are stored, but no order changes and no intent is sent.
      - alert: TillwatchEventsWaiting
        expr: max(tillwatch_oldest_waiting_event_seconds) > 600
        for: 5m
        labels: {severity: page}
        annotations:
          summary: An event has waited over ten minutes. Run tillwatch doctor.
      - alert: TillwatchSlowAcknowledgements
        expr: histogram_quantile(0.99, max by (le) (rate(tillwatch_webhook_acknowledgement_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Webhooks take over a second to store. Look at PostgreSQL's disk and the servers' CPU.
      - alert: TillwatchWebhooksFailing
        expr: max by (code) (rate(tillwatch_webhook_rejections_total{status=~"5.."}[5m])) > 0.1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Gateways are being told to try again ({{ $labels.code }}).
      - alert: TillwatchSignaturesFailing
        expr: max by (code) (rate(tillwatch_webhook_rejections_total{status="400"}[15m])) > 0.1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Deliveries are refused ({{ $labels.code }}). tillwatch doctor names the accounts.
      - alert: TillwatchGatewayErrors
        expr: >-
          sum by (gateway) (rate(tillwatch_gateway_requests_total{result!~"ok|refused"}[10m]))
          / sum by (gateway) (rate(tillwatch_gateway_requests_total[10m])) > 0.2
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Over a fifth of the requests to {{ $labels.gateway }} fail. Work waits, and resumes by itself.
      - alert: TillwatchCredentialsRefused
        expr: max by (gateway) (tillwatch_accounts_failing{fault="credentials"}) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: An account's {{ $labels.gateway }} credentials are refused. tillwatch doctor names it.
      - alert: TillwatchIntentsNeedReview
        expr: max(tillwatch_intents_for_review) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: A money call needs a person's verdict.
      - alert: TillwatchReadsSetAside
        expr: max(tillwatch_reads_set_aside) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: A payment could not be read, and is no longer tried. Replay its events once the cause is mended.
      - alert: TillwatchSendingPaused
        expr: max(tillwatch_tenants_paused) > 0
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: A tenant has been paused for six hours. Authorizations expire meanwhile.
      - alert: TillwatchRedisDown
        expr: min(tillwatch_redis_up) == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Redis is away. Nothing is lost, but work starts up to a second later.
      - alert: TillwatchErrorsLogged
        expr: max(increase(tillwatch_log_lines_total{level="error"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: A process has logged an error.
