-- changes(): rows, their order, and their SQL.
CREATE TABLE item (id int PRIMARY KEY, name text, price numeric(6, 2));
ALTER TABLE item REPLICA IDENTITY FULL;
SELECT slotctl.mark() AS start \gset

INSERT INTO item VALUES (1, 'anvil', 10), (2, 'bellows', NULL);
BEGIN;
UPDATE item SET price = 12.5 WHERE id = 1;
SAVEPOINT s;
DELETE FROM item;
ROLLBACK TO s;
UPDATE item SET id = 3 WHERE id = 2;
UPDATE item SET name = name WHERE id = 3;
SELECT pg_current_xact_id()::xid AS second \gset
COMMIT;
SELECT pg_current_wal_insert_lsn() AS middle, clock_timestamp() AS middle_time \gset
BEGIN;
INSERT INTO item VALUES (9, 'never');
ROLLBACK;
DELETE FROM item WHERE id = 1;
INSERT INTO item VALUES (3, 'chisel') ON CONFLICT (id) DO UPDATE SET name = excluded.name;
COPY item FROM stdin;
4	drill	1
5	emery	2
\.
TRUNCATE item RESTART IDENTITY;

SELECT change_no, xid = :'second' AS second, schema_name, table_name, op, old_row, new_row, note
FROM slotctl.changes(:'start');
\pset format unaligned
SELECT redo_sql FROM slotctl.changes(:'start');
SELECT undo_sql FROM slotctl.changes(:'start');
\pset format aligned

-- Positions and times agree with the rest of the extension.
SELECT bool_and(lsn < commit_lsn) AS before_commit,
       bool_and(commit_time = slotctl.time_at(commit_lsn)) AS same_time
FROM slotctl.changes(:'start');

-- Ranges tile, by LSN and by time, and a commit's own LSN is before it.
SELECT (SELECT count(*) FROM slotctl.changes(:'start', :'middle')) AS first,
       (SELECT count(*) FROM slotctl.changes(:'middle'::pg_lsn, NULL)) AS rest,
       (SELECT count(*) FROM slotctl.changes(:'start'::pg_lsn, :'middle_time'::timestamptz)) AS first,
       (SELECT count(*) FROM slotctl.changes(start_at => :'middle_time')) AS rest;
SELECT commit_lsn AS cut FROM slotctl.changes(:'start') WHERE xid = :'second' LIMIT 1 \gset
SELECT (SELECT count(*) FROM slotctl.changes(:'cut', :'cut')) AS empty,
       (SELECT count(*) FROM slotctl.changes(:'cut', :'cut'::pg_lsn + 1)) AS one_transaction;

\set VERBOSITY sqlstate
SELECT * FROM slotctl.changes(NULL);
SELECT * FROM slotctl.changes(:'middle', :'start');
SELECT * FROM slotctl.changes('yesterday at noon');
\set VERBOSITY default

-- Under the default identity, redo_sql needs nothing but the record, and is
-- the same when the old row is asked for too.
CREATE TABLE plain (id int PRIMARY KEY, a text, b text);
SELECT slotctl.mark() AS start \gset
INSERT INTO plain VALUES (1, 'a', 'b');
UPDATE plain SET a = 'A';
UPDATE plain SET id = 2;
DELETE FROM plain;
SELECT redo_sql FROM slotctl.changes(:'start');
SELECT redo_sql, old_row->'id' AS id FROM slotctl.changes(:'start');

-- Tables that refer to each other are truncated together.
CREATE TABLE part (item int REFERENCES item);
SELECT slotctl.mark() AS start \gset
TRUNCATE item, part, plain;
SELECT change_no, table_name, op, redo_sql FROM slotctl.changes(:'start');
SELECT redo_sql FROM slotctl.changes(:'start') \gexec

DROP TABLE item, part, plain;
