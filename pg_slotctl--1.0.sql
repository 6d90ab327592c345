\echo Use "CREATE EXTENSION pg_slotctl" to load this file. \quit

-- Whoever owns the schema could replace what is in it.
DO $$
BEGIN
    IF NOT (SELECT r.rolsuper
            FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner
            WHERE n.nspname = 'slotctl') THEN
        RAISE 'schema "slotctl" belongs to a role that is not a superuser'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'Drop or rename that schema, or change its owner.';
    END IF;
END
$$;

-- Functions check the caller's rights themselves: see src/rights.c.
GRANT USAGE ON SCHEMA slotctl TO PUBLIC;

--
-- Storage.  Only src/store.c writes to these, and the C code depends on the
-- order of their columns.  vacuum_truncate would take a lock that stalls standbys.
--

CREATE MATERIALIZED VIEW txn_lsn_time WITH (vacuum_truncate = false) AS
SELECT NULL::timestamptz AS create_time,
       NULL::pg_lsn AS create_lsn,
       NULL::xid8 AS snp_xmin,
       NULL::xid8 AS snp_xmax,
       NULL::pg_lsn AS redo_lsn,
       NULL::pg_lsn AS floor_lsn,
       NULL::xid8 AS floor_xmin,
       NULL::bigint AS timeline,
       NULL::bigint AS system_identifier,
       NULL::oid AS database
WHERE false;
CREATE INDEX txn_lsn_time_create_time_idx ON txn_lsn_time (create_time);
CREATE INDEX txn_lsn_time_create_lsn_idx ON txn_lsn_time (create_lsn);
COMMENT ON MATERIALIZED VIEW txn_lsn_time IS 'the marks that map times to positions';
COMMENT ON INDEX txn_lsn_time_create_time_idx IS 'marks by time';
COMMENT ON INDEX txn_lsn_time_create_lsn_idx IS 'marks by position';

CREATE MATERIALIZED VIEW carried_slots WITH (vacuum_truncate = false) AS
SELECT NULL::name AS slot_name,
       NULL::oid AS database,
       NULL::name AS plugin,
       NULL::pg_lsn AS confirmed_flush_lsn,
       NULL::boolean AS two_phase,
       NULL::pg_lsn AS two_phase_at,
       NULL::boolean AS failover,
       NULL::bigint AS consumer_timeline,
       NULL::boolean AS chosen,
       NULL::pg_lsn AS furthest_lsn,
       NULL::xid AS held_xmin
WHERE false;
COMMENT ON MATERIALIZED VIEW carried_slots IS 'internal: the primary''s slots as of the newest mark';

CREATE MATERIALIZED VIEW history_disabled WITH (vacuum_truncate = false) AS
SELECT NULL::boolean AS disabled
WHERE false;
COMMENT ON MATERIALIZED VIEW history_disabled IS 'internal: has a row while history is disabled';

GRANT SELECT ON txn_lsn_time, carried_slots, history_disabled TO pg_monitor;

--
-- History and time
--

CREATE FUNCTION history_status(OUT state text, OUT detail text,
                               OUT oldest_lsn pg_lsn, OUT oldest_time timestamptz,
                               OUT last_mark_time timestamptz, OUT retained_bytes bigint)
AS 'MODULE_PATHNAME', 'slotctl_history_status' LANGUAGE C;
COMMENT ON FUNCTION history_status IS 'internal: the row of the history view';

CREATE VIEW history AS SELECT * FROM history_status();
COMMENT ON VIEW history IS 'whether this database keeps history, and how far back it reaches';
GRANT SELECT ON history TO PUBLIC;

CREATE FUNCTION mark() RETURNS pg_lsn
AS 'MODULE_PATHNAME', 'slotctl_mark' LANGUAGE C;
COMMENT ON FUNCTION mark IS 'records a mark now';

CREATE FUNCTION enable_history() RETURNS void
AS 'MODULE_PATHNAME', 'slotctl_enable_history' LANGUAGE C;
COMMENT ON FUNCTION enable_history IS 'makes this database keep history';

CREATE FUNCTION disable_history() RETURNS void
AS 'MODULE_PATHNAME', 'slotctl_disable_history' LANGUAGE C;
COMMENT ON FUNCTION disable_history IS 'stops keeping history in this database and frees all that was held';

CREATE FUNCTION before_drop() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'slotctl_before_drop' LANGUAGE C;
COMMENT ON FUNCTION before_drop IS 'internal: has the keeper dropped if the extension is';

CREATE EVENT TRIGGER slotctl_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
EXECUTE FUNCTION before_drop();
ALTER EVENT TRIGGER slotctl_before_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER slotctl_before_drop IS 'drops the keeper along with pg_slotctl';

CREATE FUNCTION lsn_at(at_time timestamptz, exact boolean DEFAULT true) RETURNS pg_lsn
AS 'MODULE_PATHNAME', 'slotctl_lsn_at' LANGUAGE C;
COMMENT ON FUNCTION lsn_at IS 'the position of the first commit at or after a time';

CREATE FUNCTION time_at(lsn pg_lsn, exact boolean DEFAULT true) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'slotctl_time_at' LANGUAGE C;
COMMENT ON FUNCTION time_at IS 'the commit time of the first transaction after a position';

CREATE FUNCTION consistent_point(restart_lsn pg_lsn) RETURNS pg_lsn
AS 'MODULE_PATHNAME', 'slotctl_consistent_point' LANGUAGE C;
COMMENT ON FUNCTION consistent_point IS 'where decoding that starts reading at an LSN becomes consistent';

--
-- Slots.  A start_at or end_at exists as pg_lsn, timestamptz and text; a
-- quoted string or an untyped parameter resolves to the last.
--

DO $do$
DECLARE
    start_type text;
    schema_name text;
BEGIN
    FOREACH start_type IN ARRAY ARRAY['pg_lsn', 'timestamptz', 'text'] LOOP
        EXECUTE format($$
            CREATE FUNCTION create_slot(INOUT slot_name name, plugin name, start_at %1$s,
                                        temporary boolean DEFAULT false,
                                        two_phase boolean DEFAULT false,
                                        failover boolean DEFAULT false,
                                        force boolean DEFAULT false,
                                        OUT lsn pg_lsn, OUT restart_lsn pg_lsn)
            AS 'MODULE_PATHNAME', 'slotctl_create_slot' LANGUAGE C;
            COMMENT ON FUNCTION create_slot(name, name, %1$s, boolean, boolean, boolean, boolean)
            IS 'makes a logical slot at a past position';

            CREATE FUNCTION seek_slot(INOUT slot_name name, start_at %1$s,
                                      force boolean DEFAULT false,
                                      OUT lsn pg_lsn, OUT restart_lsn pg_lsn)
            AS 'MODULE_PATHNAME', 'slotctl_seek_slot' LANGUAGE C;
            COMMENT ON FUNCTION seek_slot(name, %1$s, boolean)
            IS 'moves an inactive slot back or forward';
        $$, start_type);
    END LOOP;

    -- pg_tm_aux's callers do not qualify this name.
    FOREACH schema_name IN ARRAY ARRAY['slotctl', 'pg_catalog'] LOOP
        EXECUTE format($$
            CREATE FUNCTION %1$s.pg_create_logical_replication_slot_lsn(
                INOUT slot_name name, plugin name, temporary boolean DEFAULT false,
                restart_lsn pg_lsn DEFAULT NULL, force boolean DEFAULT true, OUT lsn pg_lsn)
            AS 'MODULE_PATHNAME', 'slotctl_create_slot_lsn' LANGUAGE C;
            COMMENT ON FUNCTION %1$s.pg_create_logical_replication_slot_lsn
            IS 'slotctl.create_slot() as pg_tm_aux spells it';
        $$, schema_name);
    END LOOP;
END
$do$;

DO $do$
DECLARE
    f record;
BEGIN
    FOR f IN VALUES ('get_changes', 'text', 'reads and consumes'),
                    ('peek_changes', 'text', 'reads'),
                    ('get_binary_changes', 'bytea', 'reads and consumes'),
                    ('peek_binary_changes', 'bytea', 'reads') LOOP
        EXECUTE format($$
            CREATE FUNCTION %1$s(slot_name name, upto_lsn pg_lsn, upto_nchanges integer,
                                 VARIADIC options text[] DEFAULT '{}',
                                 OUT lsn pg_lsn, OUT xid xid, OUT data %2$s)
            RETURNS SETOF record
            AS 'MODULE_PATHNAME', 'slotctl_%1$s' LANGUAGE C;
            COMMENT ON FUNCTION %1$s
            IS '%3$s a slot''s changes, from restart-lsn or restart-time if given';
        $$, f.column1, f.column2, f.column3);
    END LOOP;
END
$do$;

--
-- Failover
--

CREATE FUNCTION export_slots(slot_names name[] DEFAULT NULL) RETURNS jsonb
AS 'MODULE_PATHNAME', 'slotctl_export_slots' LANGUAGE C;
COMMENT ON FUNCTION export_slots IS 'the state of this database''s slots, for import_slots()';

CREATE FUNCTION import_slots(state jsonb, on_diverged text DEFAULT 'refuse',
                             OUT slot_name name, OUT action text, OUT lsn pg_lsn, OUT detail text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'slotctl_import_slots' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION import_slots IS 'makes or advances the exported slots, before or after promotion';

CREATE FUNCTION slot_status(OUT slot_name name, OUT database name, OUT plugin name,
                            OUT confirmed_flush_lsn pg_lsn, OUT lag_bytes bigint,
                            OUT lag_time interval, OUT failover_ready boolean, OUT reason text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'slotctl_slot_status' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION slot_status IS 'internal: the rows of the slots view';

CREATE VIEW slots AS SELECT * FROM slot_status();
COMMENT ON VIEW slots IS 'each logical slot, its lag, and whether it would survive a failover';
GRANT SELECT ON slots TO PUBLIC;

--
-- Reading a range.  Only the text form of end_at has a default, or a call
-- without it would be ambiguous.  Named arguments do not match a variadic
-- function, so the forms with options are separate.
--

DO $do$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT *
             FROM (VALUES ('decode', 'text'), ('decode_binary', 'bytea')) AS n (name, data_type),
                  unnest(ARRAY['pg_lsn', 'timestamptz', 'text']) AS start_type,
                  unnest(ARRAY['pg_lsn', 'timestamptz', 'text']) AS end_type LOOP
        EXECUTE format($$
            CREATE FUNCTION %1$s(start_at %3$s, end_at %4$s %5$s,
                                 plugin name DEFAULT 'test_decoding',
                                 OUT lsn pg_lsn, OUT xid xid, OUT data %2$s)
            RETURNS SETOF record
            AS 'MODULE_PATHNAME', 'slotctl_%1$s' LANGUAGE C;
            COMMENT ON FUNCTION %1$s(%3$s, %4$s, name)
            IS 'a past range through an output plugin';

            CREATE FUNCTION %1$s(start_at %3$s, end_at %4$s, plugin name, VARIADIC options text[],
                                 OUT lsn pg_lsn, OUT xid xid, OUT data %2$s)
            RETURNS SETOF record
            AS 'MODULE_PATHNAME', 'slotctl_%1$s' LANGUAGE C;
            COMMENT ON FUNCTION %1$s(%3$s, %4$s, name, text[])
            IS 'a past range through an output plugin, with its options';
        $$, f.name, f.data_type, f.start_type, f.end_type,
            CASE f.end_type WHEN 'text' THEN 'DEFAULT NULL' END);
    END LOOP;
END
$do$;

--
-- Changes and undo
--

CREATE FUNCTION changes_support(internal) RETURNS internal
AS 'MODULE_PATHNAME', 'slotctl_changes_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION changes_support IS 'internal: lets changes() stream, and build only the columns that are used';

-- src/change_query.h depends on the order of the columns.
DO $do$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT *
             FROM unnest(ARRAY['pg_lsn', 'timestamptz', 'text']) AS start_type,
                  unnest(ARRAY['pg_lsn', 'timestamptz', 'text']) AS end_type LOOP
        EXECUTE format($$
            CREATE FUNCTION changes(start_at %1$s, end_at %2$s %3$s, tables text[] DEFAULT NULL)
            RETURNS TABLE (commit_lsn pg_lsn, commit_time timestamptz, xid xid, change_no bigint,
                           lsn pg_lsn, schema_name text, table_name text, op text,
                           old_row jsonb, new_row jsonb, redo_sql text, undo_sql text, note text)
            AS 'MODULE_PATHNAME', 'slotctl_changes' LANGUAGE C
            PARALLEL RESTRICTED ROWS 10000 SUPPORT changes_support;
            COMMENT ON FUNCTION changes(%1$s, %2$s, text[])
            IS 'the changes of a past range, as JSON and as SQL';

            CREATE FUNCTION undo(start_at %1$s, end_at %2$s %3$s,
                                 tables text[] DEFAULT NULL, xids xid[] DEFAULT NULL)
            RETURNS SETOF text
            AS 'MODULE_PATHNAME', 'slotctl_undo' LANGUAGE C;
            COMMENT ON FUNCTION undo(%1$s, %2$s, text[], xid[])
            IS 'a script that takes back the changes of a past range';

            CREATE FUNCTION flashback(start_at %1$s, end_at %2$s %3$s,
                                      tables text[] DEFAULT NULL, xids xid[] DEFAULT NULL)
            RETURNS bigint
            AS 'MODULE_PATHNAME', 'slotctl_flashback' LANGUAGE C;
            COMMENT ON FUNCTION flashback(%1$s, %2$s, text[], xid[])
            IS 'takes back the changes of a past range, and returns their number';
        $$, f.start_type, f.end_type, CASE f.end_type WHEN 'text' THEN 'DEFAULT NULL' END);
    END LOOP;
END
$do$;

CREATE FUNCTION change_log_handler() RETURNS fdw_handler
AS 'MODULE_PATHNAME', 'slotctl_change_log_handler' LANGUAGE C STRICT;
COMMENT ON FUNCTION change_log_handler IS 'internal: scans change_log';

CREATE FOREIGN DATA WRAPPER pg_slotctl HANDLER change_log_handler;
COMMENT ON FOREIGN DATA WRAPPER pg_slotctl IS 'internal: serves slotctl.change_log';

CREATE SERVER pg_slotctl FOREIGN DATA WRAPPER pg_slotctl;
COMMENT ON SERVER pg_slotctl IS 'internal: serves slotctl.change_log';

CREATE FOREIGN TABLE change_log (
    commit_lsn pg_lsn, commit_time timestamptz, xid xid, change_no bigint,
    lsn pg_lsn, schema_name text, table_name text, op text,
    old_row jsonb, new_row jsonb, redo_sql text, undo_sql text, note text
) SERVER pg_slotctl;
COMMENT ON FOREIGN TABLE change_log IS 'every change in the window, as JSON and as SQL';
GRANT SELECT ON change_log TO PUBLIC;

-- Has the launcher start history when this transaction commits.
SELECT enable_history();
