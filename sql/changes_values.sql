-- Values come back identical, whatever the settings of either session.
CREATE SCHEMA "Sch'ema";
CREATE TYPE "Sch'ema".mood AS ENUM ('sad', 'it''s ok');
CREATE TYPE "Sch'ema".pair AS (x float8, "é" text[], at timestamptz);
CREATE DOMAIN "Sch'ema".feeling AS "Sch'ema".mood;
CREATE DOMAIN "Sch'ema".short AS varchar(20) CHECK (VALUE <> 'no');
CREATE TABLE "Sch'ema"."va""l\ues" (
	f8 float8, f4 float4, n numeric, fixed numeric(6, 2), i8 int8, i2 int2, "select" bool,
	"te'xt" text, padded char(4), letter "char", bytes bytea, bits bit(3), varbits varbit,
	d date, ts timestamp, tz timestamptz, tod timetz, span interval, during tstzrange,
	j json, jb jsonb, p point, cash money, ints int[], texts text[], u uuid, net inet,
	mood "Sch'ema".mood, feeling "Sch'ema".feeling, short "Sch'ema".short,
	pair "Sch'ema".pair, pairs "Sch'ema".pair[], class regclass, words tsvector, found int);
\set t '"Sch''ema"."va""l\\ues"'
ALTER TABLE :t REPLICA IDENTITY FULL;
CREATE VIEW content AS SELECT count(*), md5(string_agg(v::text, '' ORDER BY v::text)) FROM :t v;

SELECT slotctl.mark() AS start \gset
INSERT INTO :t (f8, f4, n) VALUES
	('NaN', 'NaN', 'NaN'), ('Infinity', '-Infinity', 'Infinity'), ('-0', '-0', 0), (0, 0, 0.00),
	(0.1::float8 + 0.2, 0.1, repeat('1234567890', 100)::numeric), (5e-324, 3.4e38, -1.50);
INSERT INTO :t (fixed, i8, i2, "select", "te'xt", padded, letter, short, found) VALUES
	(-1.5, -9223372036854775808, -32768, true, '', '', 'x', '', 1),
	(0, 9223372036854775807, 0, false, E'it''s \\ a\n\\q\r\t"é" :start $undo$ $1', 'a', '''', 'NULL', 2);
INSERT INTO :t (bytes, bits, varbits, d, ts, tz, tod, span, during) VALUES
	('\x005c27ff', '101', '', '2024-02-03', '2024-02-03 04:05:06.789', '2024-02-03 04:05:06.5+08',
	 '04:05+08', '-1 day +02:00', '[2024-02-03 04:05+08,)'),
	('', '000', '1', '0044-03-15 BC', 'infinity', '1880-01-02 03:04+00', '24:00-03', '-1 year -2 days -03:00', 'empty');
INSERT INTO :t (j, jb, p, cash, ints, texts) VALUES
	('null', 'null', '(0.1,-0)', 12.34, '{}', '{NULL,"NULL","","a\\b\"c"}'),
	('{"b": 1,  "a": [1.0], "a": 2}', '{"a": {"b": [1, "x", null]}}', '(NaN,1e300)', -1234.5, '[2:3][0:1]={{1,2},{3,NULL}}', '{}'),
	('"s"', '1.50', NULL, NULL, (SELECT array_agg(g) FROM generate_series(1, 70) g), NULL),
	('true', '"s"', NULL, NULL, NULL, NULL);
INSERT INTO :t (u, net, mood, feeling, pair, pairs, class, words) VALUES
	('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '10.0.0.1/8', 'it''s ok', 'sad',
	 ROW(0.1, '{"é"}', '2024-02-03 04:05+08'), ARRAY[ROW(1, NULL, NULL)::"Sch'ema".pair, NULL], 'pg_class', 'a:1 b'),
	(NULL, NULL, NULL, NULL, ROW(NULL, NULL, NULL), NULL, NULL, NULL);
INSERT INTO :t DEFAULT VALUES;
SELECT md5 AS filled, pg_current_wal_insert_lsn() AS middle FROM content \gset

-- The JSON is that of to_jsonb(), in the caller's time zone.
SET IntervalStyle = postgres;
SET DateStyle = ISO;
SELECT count(*) AS rows, count(new_row) AS alike
FROM :t v LEFT JOIN slotctl.changes(:'start') ON new_row::text = to_jsonb(v)::text
	AND new_row @> to_jsonb(v);
RESET ALL;

CREATE TEMP TABLE usual AS SELECT redo_sql, undo_sql FROM slotctl.changes(:'start');
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SET TimeZone = 'Asia/Kolkata';
SET extra_float_digits = -5;
SET bytea_output = escape;
SET search_path = "Sch'ema";
SET quote_all_identifiers = on;
SELECT redo_sql, undo_sql FROM slotctl.changes(:'start') EXCEPT TABLE usual;

-- Run the SQL under yet other settings.  Undoing oldest first makes each
-- statement tell its row from the look-alikes that follow.
SET DateStyle = 'German, YMD';
SET TimeZone = 'America/St_Johns';
SET search_path = '';
SET standard_conforming_strings = off;
SET backslash_quote = off;
\set ECHO none
SELECT undo_sql FROM usual \gexec
\set ECHO all
SELECT count FROM public.content;
\set ECHO none
SELECT redo_sql FROM usual \gexec
\set ECHO all
RESET ALL;
SELECT count, md5 = :'filled' AS identical FROM content;

-- The same through updates, and through flashback() and its parameters.
SELECT slotctl.mark() AS start \gset
UPDATE :t SET f8 = -f8, n = n * 1.0, span = justify_hours(span), j = '[]', pair = NULL, "te'xt" = 'x';
DELETE FROM :t WHERE f8 IS NULL;
SET array_nulls = off;
SET extra_float_digits = -5;
SET IntervalStyle = sql_standard;
SELECT slotctl.flashback(:'start');
SHOW array_nulls;
RESET ALL;
SELECT count, md5 = :'filled' AS identical FROM content;

-- JSON that jsonb cannot hold is shown as a string.
CREATE TABLE documents (j json);
SELECT slotctl.mark() AS start \gset
INSERT INTO documents VALUES ('{"a": "\u0000"}'), ('[1e1000000]'), ('"\ud800"'), ('{"fine": 1}');
SELECT new_row FROM slotctl.changes(:'start');

-- A cast to json is a user's code, and is not run.
CREATE FUNCTION mood_json("Sch'ema".mood) RETURNS json LANGUAGE sql AS $$ SELECT '"cast"'::json $$;
CREATE CAST ("Sch'ema".mood AS json) WITH FUNCTION mood_json;
SELECT slotctl.mark() AS start \gset
INSERT INTO :t (mood) VALUES ('sad');
SELECT new_row->'mood' AS mood FROM slotctl.changes(:'start');

-- An out-of-line value that an update leaves alone.
CREATE TABLE big (id int PRIMARY KEY, a int, body text, packed text);
ALTER TABLE big ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
SELECT slotctl.mark() AS start \gset
INSERT INTO big VALUES (1, 1, repeat('0123456789', 10000), repeat('x', 1000000));
SELECT pg_current_wal_insert_lsn() AS middle \gset
UPDATE big SET a = 2;
UPDATE big SET body = body || '!';
ALTER TABLE big REPLICA IDENTITY DEFAULT;
SELECT op, length(old_row->>'body') AS old, length(new_row->>'body') AS new,
       length(new_row->>'packed') AS packed, left(redo_sql, 50) AS redo, left(undo_sql, 60) AS undo
FROM slotctl.changes(:'start') WHERE op <> 'ddl';
SELECT slotctl.flashback(:'middle');
SELECT a, length(body), length(packed) FROM big;
SELECT slotctl.mark() AS start \gset
UPDATE big SET a = 3;
SELECT redo_sql, new_row->'body' IS DISTINCT FROM 'null' AS not_null FROM slotctl.changes(:'start');

SET client_min_messages = warning;
DROP SCHEMA "Sch'ema" CASCADE;
DROP TABLE documents, big;
