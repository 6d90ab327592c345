# Metrics of pg_slotctl for prometheus-postgres-exporter:
#
#	prometheus-postgres-exporter --extend.query-path=queries.yaml
#
# Connect it as a member of pg_monitor to each database that has the extension,
# on primaries and standbys.

pg_slotctl_history:
  query: |
    SELECT current_database() AS datname,
           (state = 'ready')::int AS ready,
           (state = 'off')::int AS off,
           coalesce(extract(epoch FROM now() - oldest_time), 0)::float8 AS window_seconds,
           retained_bytes,
           pg_size_bytes(current_setting('slotctl.history_max_size')) AS max_size_bytes
    FROM slotctl.history
  metrics:
    - datname: {usage: LABEL, description: Database}
    - ready: {usage: GAUGE, description: 1 if every position in the window works}
    - "off": {usage: GAUGE, description: 1 if history is disabled or the server is not set up}
    - window_seconds: {usage: GAUGE, description: How far back the window reaches}
    - retained_bytes: {usage: GAUGE, description: WAL that the keeper holds}
    - max_size_bytes: {usage: GAUGE, description: The most WAL that it may hold}

pg_slotctl_window:
  query: |
    SELECT current_database() AS datname, limited_by, 1 AS info
    FROM slotctl.history WHERE limited_by IS NOT NULL
  metrics:
    - datname: {usage: LABEL, description: Database}
    - limited_by: {usage: LABEL, description: Why the window starts where it does}
    - info: {usage: GAUGE, description: Always 1}

pg_slotctl_slot:
  query: |
    SELECT database AS datname, slot_name, coalesce(state, 'missing') AS state,
           failover_ready::int, lag_bytes, extract(epoch FROM lag_time)::float8 AS lag_seconds
    FROM slotctl.slots WHERE database = current_database()
  metrics:
    - datname: {usage: LABEL, description: Database}
    - slot_name: {usage: LABEL, description: Logical slot}
    - state: {usage: LABEL, description: The slot's state}
    - failover_ready: {usage: GAUGE, description: 1 if the slot would survive a failover}
    - lag_bytes: {usage: GAUGE, description: WAL from the slot's position to now}
    - lag_seconds: {usage: GAUGE, description: Age of the first commit that the slot has not confirmed}
