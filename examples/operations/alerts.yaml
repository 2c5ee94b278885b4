# Prometheus rules for a server that is scraped as job "tailrace".
groups:
  - name: tailrace
    rules:
      - alert: TailraceDown
        expr: up{job="tailrace"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer, and its sources are not being read."

      - alert: TailraceSlotNearlyLost
        expr: tailrace_source_wal_room_bytes < tailrace_source_wal_held_bytes
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.source }} has used half of its room for unread changes. Losing them costs a new copy."

      - alert: TailraceWalPilesUp
        expr: tailrace_source_wal_held_bytes > 10e9
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.source }} keeps {{ $value | humanize1024 }}B of unread changes, which can fill the database's disk."

      - alert: TailraceSourceNotCapturing
        expr: sum without (state) (tailrace_source_state{state=~"copying|streaming|paused"}) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.source }} is not being captured. The console has the error and its remedy."

      # A stream that the source holds back shows no lag. A warning that you let stand keeps this firing, and so
      # hides the next one.
      - alert: TailraceSourceWarns
        expr: tailrace_source_warnings > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.source }} has a warning. The console has its text and its remedy."

      - alert: TailraceSinkFailed
        expr: sum without (state) (tailrace_sink_state{state=~"failed|detached|retrying"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.sink }} is not being delivered to. The console has the error and its remedy."

      - alert: TailraceSinkBehind
        expr: >-
          tailrace_sink_lag_seconds > 60
          and ignoring (state) tailrace_sink_state{state="streaming"} == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.sink }} is {{ $value | humanizeDuration }} behind {{ $labels.source }}."

      - alert: TailraceRowsParked
        expr: tailrace_sink_parked_changes > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.sink }} has parked {{ $value }} changes. Run: tailrace rejects {{ $labels.sink }}"

      - alert: TailraceViewStopped
        expr: sum without (state) (tailrace_view_state{state=~"stopped|failed"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "View {{ $labels.view }} is not being kept current. The console has the cause and its remedy."

      - alert: TailraceConnectorFailed
        expr: tailrace_connectors{state="FAILED"} > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} connectors have failed, or are held back. See GET /connectors?expand=status."
