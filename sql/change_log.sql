-- change_log: conditions select the rows that they would in a table.
CREATE SCHEMA logged;
CREATE TABLE logged.a (id int PRIMARY KEY);
CREATE TABLE logged.b (id int PRIMARY KEY);
SELECT slotctl.mark() AS start \gset
BEGIN;
INSERT INTO logged.a VALUES (1);
INSERT INTO logged.b VALUES (1);
INSERT INTO logged.a VALUES (2);
COMMIT;
SELECT FROM slotctl.mark();
BEGIN;
DELETE FROM logged.a;
ALTER TABLE logged.b ADD c int;
UPDATE logged.b SET c = 1;
COMMIT;
SELECT FROM slotctl.mark();
TRUNCATE logged.a, logged.b;

CREATE TEMP TABLE expected AS SELECT *, table_name AS root_table FROM slotctl.changes(:'start');
SELECT commit_lsn AS lsn, commit_time AS time, xid FROM expected WHERE op = 'update' \gset

-- The number of rows that a condition selects, or -1 if they are wrong.
CREATE FUNCTION logged.try(condition text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	got text[];
	wanted text[];
BEGIN
	EXECUTE 'SELECT ARRAY(SELECT l::text FROM slotctl.change_log l
	         WHERE commit_lsn >= (SELECT min(commit_lsn) FROM expected) AND (' || condition || '))' INTO got;
	EXECUTE 'SELECT ARRAY(SELECT e::text FROM expected e WHERE ' || condition || ')' INTO wanted;
	RETURN CASE WHEN got = wanted THEN cardinality(got) ELSE -1 END;
END $$;

SET client_min_messages = error;
SELECT condition, logged.try(format(condition, :'lsn', :'time', :'xid'))
FROM unnest(ARRAY[
	'true',
	'commit_lsn = %1$L', 'commit_lsn < %1$L', 'commit_lsn <= %1$L', 'commit_lsn > %1$L',
	'commit_lsn >= %1$L', '%1$L > commit_lsn', 'commit_lsn <> %1$L',
	'commit_lsn IN (%1$L, ''0/1'')', 'commit_lsn <= ''FFFFFFFF/FFFFFFFF''',
	'commit_lsn > ''FFFFFFFF/FFFFFFFF''', 'commit_lsn < ''0/0''',
	'commit_lsn > %1$L AND commit_lsn < %1$L', 'commit_lsn < %1$L OR commit_lsn > %1$L',
	'commit_time = %2$L', 'commit_time < %2$L', 'commit_time <= %2$L', 'commit_time > %2$L',
	'commit_time >= %2$L', 'commit_time > now() - interval ''1 day''',
	'commit_time > now() + interval ''1 day''', 'commit_time < now() + interval ''1 day''',
	'commit_time < ''2001-01-01''', 'commit_time < ''infinity''', 'commit_time > ''infinity''',
	'commit_time >= current_date - 1', 'commit_time < date ''5000000-01-01''',
	'commit_time >= %2$L::timestamptz::timestamp', 'commit_time > (SELECT NULL::timestamptz)',
	'xid = %3$L', 'xid = %3$s', 'xid IN (%3$s, 3)', 'xid = ANY (''{%3$s, NULL}''::xid[])',
	'xid = ANY (''{}''::xid[])', 'xid = 0', 'xid = %3$L AND xid = 3', 'xid = %3$L OR op = ''insert''',
	'table_name = ''a''', 'table_name = ''b''', 'table_name IN (''a'', ''A'')',
	'table_name = ''b''::name', 'table_name <> ALL (''{a}'')', 'table_name = ALL (''{}'')',
	'schema_name = ''logged''', 'schema_name = ''public''',
	'op = ''ddl''', 'op IN (''delete'', ''truncate'')', 'op = ''INSERT''',
	'op = ''insert'' AND table_name = ''a'' AND change_no = 3']) condition;

-- Parameters, also ones that change from one pass to the next.
SET plan_cache_mode = force_generic_plan;
PREPARE since(pg_lsn, text) AS
SELECT count(*) FROM slotctl.change_log WHERE commit_lsn >= $1 AND table_name = $2;
EXECUTE since(:'start', 'a');
EXECUTE since(:'lsn', 'b');
EXECUTE since(NULL, 'b');
SELECT op, (SELECT count(*) FROM slotctl.change_log l WHERE commit_lsn >= :'start' AND l.op = o.op)
FROM unnest('{insert, update, ddl}'::text[]) o(op);

-- EXPLAIN shows the range and the filters.
CREATE FUNCTION logged.explain(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
		CONTINUE WHEN line !~ 'Scan|Range|Schemas|Tables|Operations|Transactions';
		RETURN NEXT regexp_replace(line, '[0-9A-F]+/[0-9A-F]+|\d{3,}', 'N', 'g');
	END LOOP;
END $$;
SELECT logged.explain(format(
	'SELECT * FROM slotctl.change_log WHERE commit_lsn = %L AND xid = %L AND schema_name = ''logged''
	 AND table_name IN (''a'', ''b'') AND op = ''ddl''', :'lsn', :'xid'));
SELECT logged.explain(format('EXECUTE since(%L, ''a'')', :'start'));
SELECT logged.explain('SELECT * FROM slotctl.change_log WHERE commit_time > (SELECT now())');
SELECT logged.explain(format('SELECT * FROM slotctl.changes(%L)', :'start'));

-- It is for reading, and only with its own columns.
\set VERBOSITY terse
DELETE FROM slotctl.change_log;
CREATE FOREIGN TABLE logged.forged (commit_lsn text) SERVER pg_slotctl;
SELECT * FROM logged.forged WHERE commit_lsn = 'x';

SET client_min_messages = warning;
DROP SCHEMA logged CASCADE;
