\echo Use "ALTER EXTENSION pg_slotctl UPDATE TO '1.1'" to load this file. \quit

-- Users' views and grants depend on the objects of 1.0, so none of those is
-- dropped or changes its result.  A standby may still run the library of 1.0,
-- so the storage relations of 1.0 keep their columns.  That library lacks the
-- new C functions, so there the views of 1.0 give NULL in their new columns.

--
-- History
--

CREATE FUNCTION history_window(OUT state text, OUT detail text,
                               OUT oldest_lsn pg_lsn, OUT oldest_time timestamptz,
                               OUT last_mark_time timestamptz, OUT retained_bytes bigint,
                               OUT limited_by text, OUT oldest_local_lsn pg_lsn)
AS 'MODULE_PATHNAME', 'slotctl_history_window' LANGUAGE C;
COMMENT ON FUNCTION history_window IS 'internal: every column of the history view';
COMMENT ON FUNCTION history_status IS 'internal: the first six columns of the history view';

CREATE FUNCTION history_rows()
RETURNS TABLE (state text, detail text, oldest_lsn pg_lsn, oldest_time timestamptz,
               last_mark_time timestamptz, retained_bytes bigint,
               limited_by text, oldest_local_lsn pg_lsn)
LANGUAGE plpgsql ROWS 1 AS $$
BEGIN
    RETURN QUERY SELECT * FROM slotctl.history_window();
EXCEPTION WHEN undefined_function THEN
    RETURN QUERY SELECT *, NULL::pg_catalog.text, NULL::pg_catalog.pg_lsn FROM slotctl.history_status();
END
$$;
COMMENT ON FUNCTION history_rows IS 'internal: the row of the history view, with either library';

CREATE OR REPLACE VIEW history AS SELECT * FROM history_rows();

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
COMMENT ON FUNCTION slot_states IS 'internal: every column of the slots view';
COMMENT ON FUNCTION slot_status IS 'internal: the rows of the slots view, without state';

CREATE FUNCTION slot_rows()
RETURNS TABLE (slot_name name, database name, plugin name, confirmed_flush_lsn pg_lsn,
               lag_bytes bigint, lag_time interval, failover_ready boolean, reason text,
               state text)
LANGUAGE plpgsql ROWS 10 AS $$
BEGIN
    RETURN QUERY SELECT * FROM slotctl.slot_states();
EXCEPTION WHEN undefined_function THEN
    RETURN QUERY SELECT *, NULL::pg_catalog.text FROM slotctl.slot_status();
END
$$;
COMMENT ON FUNCTION slot_rows IS 'internal: the rows of the slots view, with either library';

CREATE OR REPLACE VIEW slots AS SELECT * FROM slot_rows();
COMMENT ON VIEW slots IS 'each logical slot, its lag and state, and whether it would survive a failover';

-- Connectors store their offset as a number, which gets pasted without quotes.
-- These call the forms of 1.0 as the caller, so the rights on those still apply.
CREATE FUNCTION create_slot(INOUT slot_name name, plugin name, start_at bigint,
                            temporary boolean DEFAULT false, two_phase boolean DEFAULT false,
                            failover boolean DEFAULT false, force boolean DEFAULT false,
                            OUT lsn pg_lsn, OUT restart_lsn pg_lsn)
LANGUAGE sql AS $$
    SELECT * FROM slotctl.create_slot($1, $2, pg_catalog.pg_lsn($3::numeric), $4, $5, $6, $7)
$$;
COMMENT ON FUNCTION create_slot(name, name, bigint, boolean, boolean, boolean, boolean)
IS 'makes a logical slot at a decimal offset';

CREATE FUNCTION seek_slot(INOUT slot_name name, start_at bigint, force boolean DEFAULT false,
                          OUT lsn pg_lsn, OUT restart_lsn pg_lsn)
LANGUAGE sql AS $$
    SELECT * FROM slotctl.seek_slot($1, pg_catalog.pg_lsn($2::numeric), $3)
$$;
COMMENT ON FUNCTION seek_slot(name, bigint, boolean) IS 'moves an inactive slot to a decimal offset';

--
-- Ranges and changes
--

ALTER FOREIGN TABLE change_log ADD COLUMN root_table text;
COMMENT ON COLUMN change_log.root_table IS 'the partitioned table at the top at the time, or else the table itself';

--
-- Undo
--

-- A call that 1.0 accepts must still resolve to a function of 1.0.  So in the
-- forms of undo and flashback that have more arguments, end_at is polymorphic.
-- Those with a fixed type of start_at serve calls that mix two types.
DO $do$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT *
             FROM unnest(ARRAY['anycompatible', 'pg_lsn', 'timestamptz', 'text']) AS start_type LOOP
        EXECUTE format($$
            CREATE FUNCTION undo(start_at %1$s, end_at anycompatible %2$s,
                                 tables text[] DEFAULT NULL, xids xid[] DEFAULT NULL,
                                 ignore_columns text[] DEFAULT NULL, matching jsonb DEFAULT NULL,
                                 on_conflict text DEFAULT 'error')
            RETURNS SETOF text
            AS 'MODULE_PATHNAME', 'slotctl_undo' LANGUAGE C;
            COMMENT ON FUNCTION undo(%1$s, anycompatible, text[], xid[], text[], jsonb, text)
            IS 'a script that takes back the changes of a past range';

            CREATE FUNCTION flashback(start_at %1$s, end_at anycompatible %2$s,
                                      tables text[] DEFAULT NULL, xids xid[] DEFAULT NULL,
                                      ignore_columns text[] DEFAULT NULL, matching jsonb DEFAULT NULL,
                                      on_conflict text DEFAULT 'error')
            RETURNS bigint
            AS 'MODULE_PATHNAME', 'slotctl_flashback' LANGUAGE C;
            COMMENT ON FUNCTION flashback(%1$s, anycompatible, text[], xid[], text[], jsonb, text)
            IS 'takes back the changes of a past range, and returns their number';
        $$, f.start_type, CASE f.start_type WHEN 'anycompatible' THEN 'DEFAULT NULL' END);
    END LOOP;

    FOR f IN SELECT *
             FROM unnest(ARRAY['pg_lsn', 'timestamptz', 'text']) AS start_type,
                  unnest(ARRAY['pg_lsn', 'timestamptz', 'text']) AS end_type LOOP
        EXECUTE format($$
            CREATE FUNCTION conflicts(start_at %1$s, end_at %2$s %3$s,
                                      tables text[] DEFAULT NULL, xids xid[] DEFAULT NULL,
                                      ignore_columns text[] DEFAULT NULL, matching jsonb DEFAULT NULL)
            RETURNS TABLE (schema_name text, table_name text, key jsonb, column_name text,
                           expected jsonb, found jsonb, xid xid)
            AS 'MODULE_PATHNAME', 'slotctl_conflicts' LANGUAGE C;
            COMMENT ON FUNCTION conflicts(%1$s, %2$s, text[], xid[], text[], jsonb)
            IS 'the rows that would stop an undo now';

            CREATE FUNCTION redo(start_at %1$s, end_at %2$s %3$s,
                                 tables text[] DEFAULT NULL, xids xid[] DEFAULT NULL)
            RETURNS SETOF text
            AS 'MODULE_PATHNAME', 'slotctl_redo' LANGUAGE C;
            COMMENT ON FUNCTION redo(%1$s, %2$s, text[], xid[])
            IS 'a script that makes the changes of a past range again, on another server';
        $$, f.start_type, f.end_type, CASE f.end_type WHEN 'text' THEN 'DEFAULT NULL' END);
    END LOOP;
END
$do$;

-- If the rights on undo or flashback have been restricted, a role gets one of
-- the functions above only if it may call every form of 1.0 that it stands for.
DO $do$
DECLARE
    f record;
    role oid;
BEGIN
    FOR f IN SELECT new.oid, array_agg(old.oid) AS olds
             FROM pg_proc new
             JOIN pg_proc old ON old.pronamespace = new.pronamespace AND old.pronargs = 4
                 AND old.proname = CASE new.proname WHEN 'flashback' THEN 'flashback' ELSE 'undo' END::name
             WHERE new.pronamespace = 'slotctl'::regnamespace
               AND (new.proname IN ('conflicts', 'redo') OR
                    new.proname IN ('undo', 'flashback') AND new.pronargs > 4)
             GROUP BY new.oid
             HAVING NOT bool_and(has_function_privilege('public', old.oid, 'EXECUTE')) LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', f.oid::regprocedure);
        FOR role IN SELECT DISTINCT grantee FROM pg_proc, aclexplode(proacl)
                    WHERE oid = ANY (f.olds) AND grantee <> 0 LOOP
            IF (SELECT bool_and(has_function_privilege(role, old, 'EXECUTE')) FROM unnest(f.olds) old) THEN
                EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', f.oid::regprocedure, role::regrole);
            END IF;
        END LOOP;

        -- These rights are the user's choice, not ours, so pg_dump must keep them.
        DELETE FROM pg_init_privs WHERE classoid = 'pg_proc'::regclass AND objoid = f.oid;
    END LOOP;
END
$do$;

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
