-- Each statement touches exactly one row, in every kind of table.
\pset tuples_only on
\pset format unaligned

-- No key, identical rows, types with no equality, and an inheritance child.
CREATE TABLE heap (a int, j json, p point);
CREATE TABLE heir () INHERITS (heap);
ALTER TABLE heap REPLICA IDENTITY FULL;
ALTER TABLE heir REPLICA IDENTITY FULL;
INSERT INTO heir VALUES (NULL, '{}', '(1,2)'), (1, '{}', '(1,2)');
INSERT INTO heap VALUES (NULL, '{}', '(1,2)'), (NULL, '{}', '(1,2)');
SELECT slotctl.mark() AS start \gset
UPDATE ONLY heap SET a = 1;
INSERT INTO heap VALUES (1, '{}', '(1,2)');
SELECT redo_sql, undo_sql FROM slotctl.changes(:'start');
SELECT slotctl.flashback(:'start');
SELECT tableoid::regclass, * FROM heap;

-- Rows that are still where they were put are found without a scan.
SELECT slotctl.mark() AS start \gset
COPY heap (a) FROM stdin;
5
6
\.
INSERT INTO heap SELECT generate_series(10, 2000);
UPDATE ONLY heap SET a = 0 WHERE j IS NOT NULL;
BEGIN;
SELECT pg_stat_get_xact_tuples_returned('heap'::regclass) AS scanned \gset
SELECT slotctl.flashback(:'start');
SELECT pg_stat_get_xact_tuples_returned('heap'::regclass) - :scanned;
COMMIT;
SELECT count(*), count(a) FROM ONLY heap;

-- Rows that differ only in a long value, which an update does not log.
CREATE TABLE letters (state text, body text);
ALTER TABLE letters ALTER body SET STORAGE EXTERNAL;
INSERT INTO letters VALUES ('draft', repeat('a', 9000)), ('sent', repeat('b', 9000));
CHECKPOINT;
SELECT slotctl.mark() AS start \gset
UPDATE letters SET state = 'lost';
SELECT slotctl.flashback(:'start');
SELECT state, left(body, 1) FROM letters ORDER BY 1;

-- No columns at all.
CREATE TABLE nothing ();
ALTER TABLE nothing REPLICA IDENTITY FULL;
INSERT INTO nothing SELECT FROM generate_series(1, 2);
SELECT slotctl.mark() AS start \gset
INSERT INTO nothing DEFAULT VALUES;
SELECT new_row, redo_sql, undo_sql FROM slotctl.changes(:'start');
SELECT slotctl.flashback(:'start');
SELECT count(*) FROM nothing;

-- An identity index on the second column; keys whose types need care.
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE DOMAIN feeling AS mood;
CREATE TYPE pair AS (x int, y int);
CREATE TABLE second (a int PRIMARY KEY, b int NOT NULL UNIQUE);
ALTER TABLE second REPLICA IDENTITY USING INDEX second_b_key;
CREATE TABLE odd (f feeling, p pair, n numeric, r int4range, v int, PRIMARY KEY (f, p, n, r));
ALTER TABLE odd REPLICA IDENTITY FULL;
SELECT slotctl.mark() AS start \gset
INSERT INTO second VALUES (1, 10);
UPDATE second SET a = 2;
UPDATE second SET b = 20;
DELETE FROM second;
INSERT INTO odd VALUES ('sad', '(1,)', -1.0, '[1,2)', 1);
UPDATE odd SET v = 2;
SELECT pg_current_wal_insert_lsn() AS stop \gset
TRUNCATE odd;
SELECT redo_sql FROM slotctl.changes(:'start', :'stop') \gexec
SELECT * FROM odd;
SELECT slotctl.flashback(:'start', :'stop', '{odd}');
SELECT (SELECT count(*) FROM second), (SELECT count(*) FROM odd);

-- Identity and generated columns.
CREATE TABLE made (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a int, kept text,
	twice int GENERATED ALWAYS AS (a * 2) STORED);
ALTER TABLE made REPLICA IDENTITY FULL;
INSERT INTO made (a, kept) VALUES (1, 'one'), (2, 'two');
SELECT slotctl.mark() AS start \gset
UPDATE made SET a = 10 WHERE id = 1;
UPDATE made SET id = DEFAULT, a = 11 WHERE id = 1;
DELETE FROM made WHERE id = 2;
SELECT pg_current_wal_insert_lsn() AS stop \gset
SELECT new_row, undo_sql FROM slotctl.changes(:'start');
SELECT slotctl.flashback(:'start');
SELECT * FROM made ORDER BY id;
SELECT redo_sql FROM slotctl.changes(:'start', :'stop') \gexec
SELECT * FROM made ORDER BY id;

-- An update that moves a row between partitions.
CREATE TABLE whole (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF whole FOR VALUES FROM (0) TO (10);
CREATE TABLE high (v text, id int NOT NULL);
ALTER TABLE whole ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
ALTER TABLE low REPLICA IDENTITY FULL;
ALTER TABLE high REPLICA IDENTITY FULL;
INSERT INTO whole VALUES (1, 'a'), (11, 'b');
SELECT slotctl.mark() AS start \gset
UPDATE whole SET id = 19 - id;
SELECT table_name, op, old_row, new_row FROM slotctl.changes(:'start');
SELECT slotctl.flashback(:'start', tables => '{whole}');
SELECT tableoid::regclass, * FROM whole ORDER BY id;

DROP TABLE heap, heir, letters, nothing, second, odd, made, whole;
DROP DOMAIN feeling;
DROP TYPE mood, pair;
