\echo Use "ALTER EXTENSION pg_slotctl UPDATE TO '1.1'" to load this file. \quit

-- Users' views and grants depend on the objects of 1.0, so none of those is
-- dropped or changes its result.  A standby may still run the library of 1.0,
-- so the storage relations of 1.0 keep their columns.

--
-- History
--

--
-- Slots and their events
--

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
