-- undo() and flashback(): which rows and columns, conflicts and refusals.

-- Runs a query, and gives its lines or its error without positions and times.
CREATE FUNCTION steady(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	lines text[];
	detail text;
BEGIN
	BEGIN
		EXECUTE 'SELECT ARRAY(SELECT r::text FROM ' || query || ' r)' INTO lines;
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
		lines := ARRAY[SQLSTATE || ': ' || SQLERRM, detail];
	END;
	RETURN QUERY SELECT regexp_replace(regexp_replace(line, ' \(commit at.*?\)', '', 'g'),
	                                   '[0-9A-F]+/[0-9A-F]+|(?<=transaction )\d+', 'N', 'g')
	             FROM unnest(lines) line;
END $$;
\pset tuples_only on
\pset format unaligned

CREATE TABLE t (id int PRIMARY KEY, a text, c text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'a', 'c'), (2, 'a', 'c');
SELECT slotctl.mark() AS start \gset
UPDATE t SET a = 'bad' WHERE id = 1 RETURNING xmin AS bad \gset
UPDATE t SET c = 'later' WHERE id = 1;
DELETE FROM t WHERE id = 2;
INSERT INTO t VALUES (3, NULL, '$undo$');
SELECT line FROM steady(format('slotctl.undo(%L)', :'start')) line WHERE line !~ '^--';

-- Undoing one transaction keeps what a later one did to another column.
BEGIN;
SELECT slotctl.flashback(:'start', xids => ARRAY[:'bad'::xid]);
SELECT * FROM t ORDER BY id;
ROLLBACK;
SELECT slotctl.flashback(:'start', xids => '{}'), slotctl.flashback(:'start', tables => '{}');
SELECT slotctl.flashback(:'start', xids => '{3}');
SELECT steady(format('slotctl.flashback(%L, xids => ''{NULL}'')', :'start'));

-- A later change to the same column is a conflict, and nothing is undone.
SELECT pg_current_wal_insert_lsn() AS stop \gset
UPDATE t SET a = 'newer' WHERE id = 1;
SELECT steady(format('slotctl.flashback(%L, %L)', :'start', :'stop'));
SELECT * FROM t ORDER BY id;

-- So are a change to an inserted row, and a deleted key that is in use again.
UPDATE t SET a = 'bad' WHERE id = 1;
UPDATE t SET a = 'set' WHERE id = 3;
SELECT steady(format('slotctl.flashback(%L, %L)', :'start', :'stop'));
UPDATE t SET a = NULL WHERE id = 3;
INSERT INTO t VALUES (2);
SELECT steady(format('slotctl.flashback(%L, %L)', :'start', :'stop'));
SELECT slotctl.flashback(:'start');
SELECT * FROM t ORDER BY id;

-- Tables and columns are followed through renaming.
SELECT slotctl.mark() AS start \gset
UPDATE t SET a = 'x' WHERE id = 1;
DELETE FROM t WHERE id = 2;
ALTER TABLE t RENAME a TO b;
ALTER TABLE t RENAME c TO a;
ALTER TABLE t ADD d int NOT NULL DEFAULT 4;
ALTER TABLE t RENAME TO u;
CREATE TABLE t (id int, a text, c text);
SELECT slotctl.flashback(:'start');
SELECT id, b, a, d FROM u ORDER BY id;
DROP TABLE t;

-- What happened after the range can be in the way too.
SELECT slotctl.mark() AS start \gset
DELETE FROM u WHERE id = 1;
SELECT pg_current_wal_insert_lsn() AS stop \gset
BEGIN;
ALTER TABLE u DROP b;
SELECT slotctl.flashback(:'start', :'stop');
SELECT * FROM u ORDER BY id;
ALTER TABLE u ALTER d TYPE text;
SELECT steady(format('slotctl.flashback(%L, %L)', :'start', :'stop'));
DROP TABLE u;
SELECT steady(format('slotctl.flashback(%L, %L)', :'start', :'stop'));
ROLLBACK;

-- TRUNCATE, rewriting and dropping stop an undo of the table.
CREATE TABLE emptied (a int);
CREATE TABLE dropped (a int);
CREATE TABLE spared (a int);
SELECT slotctl.mark() AS start \gset
TRUNCATE emptied;
INSERT INTO emptied VALUES (1) RETURNING xmin AS after_truncate \gset
UPDATE u SET d = 5 RETURNING xmin AS before_rewrite \gset
ALTER TABLE u ALTER d TYPE bigint;
DROP TABLE dropped;
INSERT INTO spared VALUES (1);
SELECT steady(format('slotctl.undo(%L)', :'start'));
SELECT steady(format('slotctl.flashback(%L, xids => ''{%s}'')', :'start', :'before_rewrite'));
SELECT slotctl.flashback(:'start', xids => ARRAY[:'after_truncate'::xid]);
SELECT slotctl.flashback(:'start', tables => '{spared}');

-- A table that came and went does not.
SELECT slotctl.mark() AS start \gset
CREATE TABLE scratch AS SELECT 1 AS a;
TRUNCATE scratch;
INSERT INTO spared VALUES (2);
DROP TABLE scratch;
SELECT slotctl.flashback(:'start');

DROP TABLE u, emptied, spared;
DROP FUNCTION steady;
