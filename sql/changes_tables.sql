-- changes(): naming tables.
CREATE SCHEMA other;
CREATE TABLE t (a int);
CREATE TABLE other.t (a int);
CREATE TABLE other."Odd ""name"".x" (a int);
CREATE TABLE whole (a int) PARTITION BY RANGE (a);
CREATE TABLE low PARTITION OF whole FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF whole FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (a);
CREATE TABLE highest PARTITION OF high DEFAULT;
CREATE TABLE heir () INHERITS (t);
CREATE TABLE doomed (a int);
CREATE TABLE former (a int);
CREATE TABLE idle (a int);
CREATE UNLOGGED TABLE fleeting (a int);
CREATE VIEW v AS TABLE t;

SELECT slotctl.mark() AS start \gset
INSERT INTO t VALUES (1);
INSERT INTO other.t VALUES (2);
INSERT INTO other."Odd ""name"".x" VALUES (3);
INSERT INTO whole VALUES (4), (15);
ALTER TABLE whole DETACH PARTITION low;
INSERT INTO low VALUES (5);
INSERT INTO heir VALUES (6);
INSERT INTO doomed VALUES (7);
DROP TABLE doomed;
INSERT INTO former VALUES (8);
ALTER TABLE former RENAME TO latter;
INSERT INTO latter VALUES (9);

PREPARE chosen(text[]) AS
SELECT string_agg(coalesce(new_row->>'a', note), ', ') AS found
FROM slotctl.changes(:'start', tables => $1);
\pset tuples_only on
\pset format unaligned

EXECUTE chosen('{t}');
EXECUTE chosen('{ T , public.t}');
EXECUTE chosen('{other.t}');
EXECUTE chosen(ARRAY[current_database() || '.other.t']);
EXECUTE chosen(ARRAY['other."Odd ""name"".x"']);
SET search_path = other, public;
EXECUTE chosen('{t}');
RESET search_path;

-- A partition goes with the table that it belonged to at the time.
EXECUTE chosen('{whole}');
EXECUTE chosen('{high, low}');

-- Dropped and renamed tables.
EXECUTE chosen('{doomed}');
EXECUTE chosen('{public.former}');
EXECUTE chosen('{latter}');

-- A condition does not change what a former name means.
SELECT max(commit_lsn) AS last FROM slotctl.changes(:'start') \gset
SELECT new_row FROM slotctl.changes(:'start', NULL, '{former}') WHERE commit_lsn = :'last';

-- A name that matches nothing is reported; a table with no changes is not.
EXECUTE chosen('{idle}');
EXECUTE chosen('{}');
EXECUTE chosen('{t, nosuch, other.doomed}');
EXECUTE chosen('{fleeting, v, pg_class}');
SELECT slotctl.flashback(:'start', tables => '{t, nosuch}');

\set VERBOSITY terse
EXECUTE chosen('{NULL}');
EXECUTE chosen('{""}');
EXECUTE chosen(ARRAY['"t']);
EXECUTE chosen(ARRAY['t; DROP TABLE t']);
EXECUTE chosen('{a..b}');
EXECUTE chosen('{a.b.c}');
EXECUTE chosen('{a.b.c.d}');
EXECUTE chosen(array_fill('t'::text, '{100001}'));

SET client_min_messages = warning;
DROP SCHEMA other CASCADE;
DROP TABLE t, whole, low, latter, idle, fleeting CASCADE;
