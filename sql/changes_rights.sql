-- Row data takes the REPLICATION attribute, and flashback() the caller's rights.
CREATE ROLE regress_rows_plain IN ROLE pg_monitor, pg_read_all_data;
CREATE ROLE regress_rows_reader REPLICATION;
CREATE TABLE secret (id int PRIMARY KEY, v text);
ALTER TABLE secret REPLICA IDENTITY FULL;
INSERT INTO secret VALUES (1, 'a'), (2, 'b');
SELECT slotctl.mark() AS start \gset
UPDATE secret SET v = 'A' WHERE id = 1;
DELETE FROM secret WHERE id = 2;
INSERT INTO secret VALUES (3, 'c');
CREATE VIEW log_view AS SELECT * FROM slotctl.change_log;
CREATE VIEW call_view AS SELECT * FROM slotctl.changes(:'start');
PREPARE planned AS SELECT count(*) FROM call_view;
EXECUTE planned;

SET ROLE regress_rows_plain;
\set VERBOSITY sqlstate
SELECT * FROM slotctl.changes(:'start');
SELECT slotctl.changes(:'start');
SELECT * FROM slotctl.change_log;
EXPLAIN SELECT * FROM slotctl.change_log;
SELECT * FROM log_view;
SELECT * FROM call_view;
EXECUTE planned;
SELECT * FROM slotctl.undo(:'start');
SELECT slotctl.flashback(:'start');
\set VERBOSITY default

SET ROLE regress_rows_reader;
SELECT new_row FROM slotctl.change_log WHERE commit_lsn >= :'start' AND table_name = 'secret';
SELECT count(*) > 0 AS script FROM slotctl.undo(:'start');
SELECT slotctl.flashback(:'start');
RESET ROLE;
GRANT INSERT, UPDATE (v), SELECT ON secret TO regress_rows_reader;
SET ROLE regress_rows_reader;
SELECT slotctl.flashback(:'start');
RESET ROLE;
GRANT DELETE ON secret TO regress_rows_reader;

-- Silencing a trigger takes a right too, but only if it would fire.
CREATE TRIGGER quiet BEFORE UPDATE ON secret
FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
SET ROLE regress_rows_reader;
SELECT slotctl.flashback(:'start');
RESET ROLE;
ALTER TABLE secret DISABLE TRIGGER quiet;

-- A policy would hide rows from the undo.
ALTER TABLE secret ENABLE ROW LEVEL SECURITY;
SET ROLE regress_rows_reader;
\set VERBOSITY terse
SELECT slotctl.flashback(:'start');
RESET ROLE;
ALTER TABLE secret DISABLE ROW LEVEL SECURITY;

SET ROLE regress_rows_reader;
BEGIN READ ONLY;
SELECT slotctl.flashback(:'start');
ROLLBACK;
SELECT slotctl.flashback(:'start');
RESET ROLE;
SELECT * FROM secret ORDER BY id;

-- The right to execute changes() holds for the scan that stands in for it.
BEGIN;
REVOKE EXECUTE ON FUNCTION slotctl.changes(text, text, text[]) FROM PUBLIC;
SET LOCAL ROLE regress_rows_reader;
SELECT op FROM slotctl.changes(:'start');
ROLLBACK;

DROP VIEW log_view, call_view;
DROP TABLE secret;
DROP ROLE regress_rows_plain, regress_rows_reader;
