\echo Use "ALTER EXTENSION pg_slotctl UPDATE TO '1.1'" to load this file. \quit

-- Users' views and grants depend on the objects of 1.0, so none of those is
-- dropped or changes its result.  A standby may still run the library of 1.0,
-- so the storage relations of 1.0 keep their columns.

--
-- History
--

CREATE FUNCTION history_window(OUT state text, OUT detail text,
                               OUT oldest_lsn pg_lsn, OUT oldest_time timestamptz,
                               OUT last_mark_time timestamptz, OUT retained_bytes bigint,
                               OUT limited_by text, OUT oldest_local_lsn pg_lsn)
AS 'MODULE_PATHNAME', 'slotctl_history_window' LANGUAGE C;
COMMENT ON FUNCTION history_window IS 'internal: the row of the history view';
COMMENT ON FUNCTION history_status IS 'internal: the first six columns of the history view';

CREATE OR REPLACE VIEW history AS SELECT * FROM history_window();

--
-- Slots and their events
--

CREATE MATERIALIZED VIEW slot_event_log USING heap WITH (vacuum_truncate = false) AS
SELECT NULL::pg_lsn AS id,
       NULL::timestamptz AS event_time,
       NULL::"char" AS kind,
       NULL::name AS slot_name,
       NULL::oid AS slot_database,
       NULL::name AS plugin,
       NULL::boolean AS two_phase,
       NULL::pg_lsn AS two_phase_at,
       NULL::boolean AS failover,
       NULL::bigint AS consumer_timeline,
       NULL::pg_lsn AS from_lsn,
       NULL::pg_lsn AS to_lsn,
       NULL::name AS role,
       NULL::bigint AS system_identifier,
       NULL::oid AS database
WHERE false;
CREATE INDEX slot_event_log_id_idx ON slot_event_log (id);
COMMENT ON MATERIALIZED VIEW slot_event_log IS 'internal: the stored rows of slot_events';
COMMENT ON INDEX slot_event_log_id_idx IS 'slot events in their order';
GRANT SELECT ON slot_event_log TO pg_monitor;

CREATE FUNCTION slot_event_rows(OUT event_time timestamptz, OUT slot_name name, OUT database name,
                                OUT plugin name, OUT event text,
                                OUT from_lsn pg_lsn, OUT to_lsn pg_lsn, OUT role name)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'slotctl_slot_event_rows' LANGUAGE C;
COMMENT ON FUNCTION slot_event_rows IS 'internal: the rows of the slot_events view';

CREATE VIEW slot_events AS SELECT * FROM slot_event_rows();
COMMENT ON VIEW slot_events IS 'what has happened to logical slots, when, where and by whom';
GRANT SELECT ON slot_events TO PUBLIC;

CREATE FUNCTION restore_slot(INOUT slot_name name, OUT lsn pg_lsn, OUT restart_lsn pg_lsn)
AS 'MODULE_PATHNAME', 'slotctl_restore_slot' LANGUAGE C;
COMMENT ON FUNCTION restore_slot IS 'brings back a dropped or invalidated slot at its last known position';

CREATE FUNCTION timeline_rows(OUT timeline bigint, OUT begin_lsn pg_lsn)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'slotctl_timeline_rows' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION timeline_rows IS 'internal: the rows of the timelines view';

CREATE VIEW timelines AS SELECT * FROM timeline_rows();
COMMENT ON VIEW timelines IS 'this server''s timeline and its ancestors, and where each begins';
GRANT SELECT ON timelines TO PUBLIC;

--
-- Failover
--

CREATE FUNCTION slot_states(OUT slot_name name, OUT database name, OUT plugin name,
                            OUT confirmed_flush_lsn pg_lsn, OUT lag_bytes bigint,
                            OUT lag_time interval, OUT failover_ready boolean, OUT reason text,
                            OUT state text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'slotctl_slot_states' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION slot_states IS 'internal: the rows of the slots view';
COMMENT ON FUNCTION slot_status IS 'internal: the rows of the slots view, without state';

CREATE OR REPLACE VIEW slots AS SELECT * FROM slot_states();
COMMENT ON VIEW slots IS 'each logical slot, its lag and state, and whether it would survive a failover';

--
-- Ranges and changes
--

--
-- Undo
--

--
-- Monitoring
--

CREATE FUNCTION progress_status(OUT pid integer, OUT phase text, OUT start_lsn pg_lsn,
                                OUT current_lsn pg_lsn, OUT end_lsn pg_lsn)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'slotctl_progress_status' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION progress_status IS 'internal: the rows of the progress view';

CREATE VIEW progress AS SELECT * FROM progress_status();
COMMENT ON VIEW progress IS 'each scan of the WAL, range and undo that is running';
GRANT SELECT ON progress TO PUBLIC;

--
-- The past of a table
--

DO $do$
DECLARE
    position_type text;
BEGIN
    FOREACH position_type IN ARRAY ARRAY['pg_lsn', 'timestamptz', 'text'] LOOP
        EXECUTE format($$
            CREATE FUNCTION as_of(a_table anyelement, at_position %1$s)
            RETURNS SETOF anyelement
            AS 'MODULE_PATHNAME', 'slotctl_as_of' LANGUAGE C;
            COMMENT ON FUNCTION as_of(anyelement, %1$s)
            IS 'the rows that a table had at a past position';
        $$, position_type);
    END LOOP;
END
$do$;
