# Prometheus alert rules for the metrics in queries.yaml.

groups:
  - name: pg_slotctl
    rules:
      - alert: SlotctlHistoryNotReady
        expr: pg_slotctl_history_ready == 0 and pg_slotctl_history_off == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Past positions may be refused in {{ $labels.datname }}
          description: SELECT detail FROM slotctl.history gives the cause and the remedy.

      - alert: SlotctlWindowCutShort
        expr: pg_slotctl_window_info{limited_by!~"start|retention"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The window of {{ $labels.datname }} is limited by {{ $labels.limited_by }}
          description: It is shorter than slotctl.history_retention. SELECT detail FROM slotctl.history says why.

      - alert: SlotctlKeeperHoldsTooMuch
        expr: pg_slotctl_history_retained_bytes > 1.25 * pg_slotctl_history_max_size_bytes
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nothing moves the keeper of {{ $labels.datname }}, and pg_wal grows
          description: Preload pg_slotctl and restart, or run SELECT slotctl.disable_history().

      - alert: SlotctlSlotNotFailoverReady
        expr: pg_slotctl_slot_failover_ready{state!~"lost|diverged"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Slot {{ $labels.slot_name }} would not survive a failover
          description: SELECT reason FROM slotctl.slots says why.

      - alert: SlotctlConsumerHeldBack
        expr: pg_slotctl_slot_failover_ready{state="held_back"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The consumer of slot {{ $labels.slot_name }} waits for a standby
          description: Start the standby, or take it out of slotctl.standby_slot_names.

      - alert: SlotctlSlotUnreadable
        expr: pg_slotctl_slot_failover_ready{state=~"lost|diverged"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Slot {{ $labels.slot_name }} is {{ $labels.state }}
          description: Its consumer cannot go on. SELECT reason FROM slotctl.slots says what to do.
