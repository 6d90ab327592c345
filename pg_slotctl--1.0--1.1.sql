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

--
-- Ranges and changes
--

--
-- Undo
--
