-- changes(): ddl rows, and rows with the columns of their time.
SELECT slotctl.mark() AS start \gset
CREATE TABLE t (id serial PRIMARY KEY, a text, b int DEFAULT 1 CHECK (b > 0));
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t (a) VALUES ('one');
BEGIN;
INSERT INTO t (a) VALUES ('two');
ALTER TABLE t ADD c int DEFAULT 7;
ALTER TABLE t RENAME a TO aa;
UPDATE t SET b = 2 WHERE id = 1;
ALTER TABLE t DROP b;
DELETE FROM t WHERE id = 2;
SAVEPOINT s;
DROP TABLE t;
ROLLBACK TO s;
COMMIT;
ALTER TABLE t ALTER c TYPE text;
VACUUM FULL t;
ALTER TABLE t RENAME TO u;
INSERT INTO u (aa) VALUES ('three');
DROP TABLE u;
VACUUM pg_class, pg_attribute;
SELECT change_no, table_name, op, old_row, new_row, redo_sql IS NOT NULL AS sql, note
FROM slotctl.changes(:'start');

-- Each of these alters the table.
CREATE TABLE t (id int NOT NULL, a int NOT NULL);
CREATE UNIQUE INDEX t_id ON t (id);
CREATE UNIQUE INDEX t_a ON t (a);
ALTER TABLE t REPLICA IDENTITY USING INDEX t_id;
CREATE SCHEMA elsewhere;
SELECT slotctl.mark() AS start \gset
ALTER TABLE t REPLICA IDENTITY USING INDEX t_a;
ALTER TABLE t ALTER a SET DEFAULT 1;
ALTER TABLE t ADD CHECK (a > 0);
ALTER TABLE t SET (fillfactor = 50);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
ALTER TABLE t SET SCHEMA elsewhere;
SELECT schema_name, op, note FROM slotctl.changes(:'start');

-- None of these does.
CREATE UNLOGGED TABLE fleeting (a int);
SELECT slotctl.mark() AS start \gset
ANALYZE elsewhere.t;
VACUUM elsewhere.t;
GRANT SELECT ON elsewhere.t TO PUBLIC;
CREATE INDEX ON elsewhere.t (a, id);
REINDEX TABLE elsewhere.t;
CREATE TEMP TABLE scratch AS SELECT 1 AS a;
CREATE VIEW elsewhere.v AS SELECT 1 AS a;
CREATE MATERIALIZED VIEW elsewhere.m AS SELECT random() AS a;
CREATE UNIQUE INDEX ON elsewhere.m (a);
REFRESH MATERIALIZED VIEW CONCURRENTLY elsewhere.m;
TRUNCATE fleeting;
SELECT pg_logical_emit_message(true, 'pg_slotctl suspects', 'forged') IS NOT NULL AS forged;
SELECT table_name, op, note FROM slotctl.changes(:'start');

-- Names of schemas and types are those of the time too.
CREATE TYPE elsewhere.pair AS (x int);
CREATE TABLE elsewhere.p (v elsewhere.pair);
SELECT slotctl.mark() AS start \gset
INSERT INTO elsewhere.p VALUES (ROW(1));
ALTER TYPE elsewhere.pair ADD ATTRIBUTE y int;
ALTER TYPE elsewhere.pair RENAME TO couple;
INSERT INTO elsewhere.p VALUES (ROW(1, 2));
ALTER SCHEMA elsewhere RENAME TO moved;
INSERT INTO moved.p VALUES (ROW(3, 4));
SET client_min_messages = warning;
DROP SCHEMA moved CASCADE;
CREATE TABLE copied AS SELECT 1 AS a;
SELECT schema_name, table_name, op, new_row, undo_sql, note FROM slotctl.changes(:'start');

DROP TABLE copied, fleeting;
