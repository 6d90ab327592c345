-- changes() and change_log inside larger queries.
CREATE TABLE t (id int PRIMARY KEY, gone text, v int);
SELECT slotctl.mark() AS start \gset
INSERT INTO t VALUES (1, 'a', 100), (2, 'b', 200), (3, 'c', 300);
SELECT pg_current_wal_insert_lsn() AS stop \gset
ALTER TABLE t DROP gone, ALTER v TYPE float4;
CREATE VIEW c AS SELECT * FROM slotctl.changes(:'start', :'stop');
CREATE VIEW l AS SELECT * FROM slotctl.change_log WHERE commit_lsn >= :'start' AND commit_lsn < :'stop';

-- Joined to, and inserted into, the table that they decode.
SELECT t.*, new_row FROM t JOIN c ON (new_row->>'id')::int = id ORDER BY id;
INSERT INTO t SELECT (new_row->>'id')::int + 10, (new_row->>'v')::int FROM c;
INSERT INTO t SELECT (new_row->>'id')::int + 20, (new_row->>'v')::int FROM l;
UPDATE t SET v = v + change_no FROM c WHERE (new_row->>'id')::int = id;
SELECT * FROM t ORDER BY id;
BEGIN;
LOCK t;
SELECT count(new_row) FROM c;
COMMIT;

-- Joined to themselves and each other, in every way.
SELECT count(*) FROM c a JOIN c b USING (lsn) JOIN l USING (lsn);
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
SELECT count(*) FROM c a, c b, l WHERE a.change_no < b.change_no AND b.change_no = l.change_no;
RESET ALL;
SELECT id, (SELECT new_row->>'gone' FROM c WHERE change_no = id) FROM t WHERE id < 5 ORDER BY id;
SELECT n, change_no
FROM (VALUES (1, :'start'::pg_lsn), (2, :'stop'), (3, :'start')) r(n, lsn),
     slotctl.changes(r.lsn, :'stop')
ORDER BY 1, 2;
SELECT count(*) FROM slotctl.changes((SELECT :'start'::pg_lsn), (SELECT :'stop'::text));

-- The scan that stands in for the function gives the function's rows.
SELECT count(*) FROM (
	SELECT f::text FROM slotctl.changes(:'start', :'stop') f
	INTERSECT SELECT c::text FROM c
	INTERSECT SELECT slotctl.changes(:'start', :'stop')::text
	INTERSECT SELECT regexp_replace(l::text, ',' || root_table || '[)]$', ')') FROM l) alike;
SELECT to_jsonb(f) ? 'renamed' AS aliased FROM slotctl.changes(:'start', :'stop') f(renamed) LIMIT 1;
SELECT change_no, ordinality FROM slotctl.changes(:'start', :'stop') WITH ORDINALITY;

-- Two cursors, one of which moves back, and one that outlives its transaction.
BEGIN;
DECLARE one SCROLL CURSOR FOR SELECT new_row FROM c;
DECLARE two CURSOR FOR SELECT new_row FROM l;
DECLARE held CURSOR WITH HOLD FOR SELECT new_row FROM c;
FETCH 2 FROM one;
SAVEPOINT s;
FETCH two;
ROLLBACK TO s;
FETCH PRIOR FROM one;
FETCH two;
FETCH held;
COMMIT;
FETCH ALL FROM held;
CLOSE held;

-- Beside a parallel scan, and under CREATE TABLE AS.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
CREATE TABLE many AS SELECT g AS id FROM generate_series(1, 5000) g;
ANALYZE many;
SELECT (SELECT count(*) FROM many) AS many, count(*) FROM many JOIN c ON id = change_no;
CREATE TABLE kept AS SELECT l.* FROM many JOIN l ON id = change_no;
RESET ALL;
SELECT change_no, new_row FROM kept ORDER BY 1;

-- An error half way leaves nothing behind.
SELECT 1 / (2 - change_no) FROM c;
SELECT count(*) FROM pg_replication_slots WHERE slot_name !~ 'keeper';

DROP VIEW c, l;
DROP TABLE t, many, kept;
