# Prometheus alert rules. They expect a scrape job named gmaild.
groups:
  - name: gmaild
    rules:
      - alert: GmaildDown
        expr: up{job="gmaild"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: gmaild does not answer. Mail waits in Gmail. See `journalctl -u gmaild`.
      - alert: GmaildStorageFull
        expr: gmaild_storage_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database cannot be written. `gmaild status` says whether it is full, locked or damaged.
      - alert: GmaildMailboxFailed
        expr: gmaild_mailboxes{state="failed"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} mailboxes do not sync. `gmaild status` gives the cause and the remedy."
      - alert: GmaildMailboxDegraded
        expr: gmaild_mailboxes{state="degraded"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Mail of {{ $value }} mailboxes arrives late. Run `gmaild doctor`."
      - alert: GmaildMailboxBehind
        expr: gmaild_mailboxes_behind > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "New mail of {{ $value }} mailboxes waits for Gmail's quota. `gmaild status` gives the time left."
      - alert: GmaildWatchLapsing
        expr: gmaild_watch_expiry_timestamp_seconds - time() < 2 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A watch lapses within two days, so its renewals are failing. Run `gmaild doctor`.
      - alert: GmaildSyncStale
        expr: time() - gmaild_oldest_sync_timestamp_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A mailbox has not synced for half an hour. See `gmaild status`.
      - alert: GmaildFetchesFailing
        expr: gmaild_fetches_failing > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Gmail will not hand over {{ $value }} messages. `gmaild status --json` lists them."
      - alert: GmaildDailyQuotaNearlySpent
        expr: gmaild_quota_used_ratio{window="day"} > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of the day's Gmail quota is spent. New mail will soon wait.
      - alert: GmaildDeliveryLagging
        expr: gmaild_delivery_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} has been owed an event for 15 minutes. Its events are kept."
      - alert: GmaildDeadLetters
        expr: gmaild_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} refused {{ $value }} events. See `gmaild dead-letters`."
