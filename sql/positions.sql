-- Every way to write a position, and what is not one.
\set VERBOSITY sqlstate
CREATE TABLE t (id int);
SELECT slotctl.mark() AS first \gset
INSERT INTO t VALUES (1);
SELECT pg_current_wal_insert_lsn() AS a, now() AS a_time \gset
INSERT INTO t VALUES (2);
SELECT pg_current_wal_insert_lsn() AS b, now() AS b_time \gset
INSERT INTO t VALUES (3);

-- Runs a call and lists the ids in its rows.
CREATE FUNCTION ids(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT string_agg(right(data, 1), ' ') FROM slotctl.%s
                      WHERE data LIKE 'table%%'$q$, call) INTO result;
    RETURN coalesce(result, 'none');
EXCEPTION WHEN OTHERS THEN
    RETURN 'error ' || SQLSTATE;
END $$;

CREATE TEMP TABLE forms (form text, a text, b text);
INSERT INTO forms VALUES
    ('pg_lsn', format('%L::pg_lsn', :'a'), format('%L::pg_lsn', :'b')),
    ('timestamptz', format('%L::timestamptz', :'a_time'), format('%L::timestamptz', :'b_time')),
    ('quoted LSN', quote_literal(lower(:'a')), quote_literal(:'b')),
    ('quoted time', quote_literal(:'a_time'), quote_literal(:'b_time'));

SELECT s.form AS start_at, e.form AS end_at,
       ids(format('decode(%s, %s)', s.a, e.b)) AS plain,
       ids(format('decode(end_at => %s, start_at => %s)', e.b, s.a)) AS named,
       ids(format('decode(%s, %s, ''test_decoding'', ''include-xids'', ''off'')', s.a, e.b)) AS options
FROM forms s, forms e ORDER BY 1, 2;

SELECT form, ids(format('decode(%s)', a)) AS no_end,
       ids(format('decode(%s, NULL)', a)) AS null_end,
       ids(format('decode(%s, plugin => ''test_decoding'')', a)) AS named_plugin,
       ids(format('decode(%s, %1$s)', a)) AS empty
FROM forms ORDER BY 1;

-- Parameters of no stated type.
PREPARE range AS SELECT data FROM slotctl.decode($1, $2) WHERE data LIKE 'table%';
EXECUTE range(:'a', :'b_time');

-- An end in the future means now.
SELECT end_at, ids(format('decode(%L, %s)', :'b', end_at))
FROM unnest(ARRAY[$$'FFFF/0'$$, $$now() + '1 day'$$, $$'infinity'$$]) end_at;

-- A start is never moved.
SELECT start_at, ids(format('decode(%s)', start_at))
FROM unnest(ARRAY['NULL', 'NULL::pg_lsn', 'NULL::timestamptz',
                  $$'FFFF/0'$$, $$now() + '1 day'$$, $$'infinity'$$,
                  $$'0/0'$$, $$'0/1'$$, $$'2001-01-01'$$, $$'-infinity'$$,
                  $$''$$, $$'nonsense'$$, $$'0/'$$, $$'0/123456789'$$, $$'2026-13-45'$$]) start_at;

SELECT ids(format('decode(%L, %L)', :'b', :'a')) AS lsns_reversed,
       ids(format('decode(%L, %L)', :'b_time', :'a_time')) AS times_reversed,
       ids(format('decode(%L, ''nonsense'')', :'a')) AS malformed_end;

-- A time resolves to the next commit, but is not after an LSN on the way there.
SELECT ids(format('decode(%L, %L)', :'b_time', :'b')) AS no_commit_between,
       ids(format('decode(%L, %L)', :'b_time', :'a')) AS commit_between;

-- Now includes what has just committed, though asynchronously.
SET synchronous_commit = off;
INSERT INTO t VALUES (4);
SELECT ids(format('decode(%L)', :'b'));
RESET synchronous_commit;

-- The time functions.
SELECT slotctl.lsn_at(:'a_time') BETWEEN :'a' AND :'b' AS lsn_at,
       slotctl.time_at(:'a') BETWEEN :'a_time' AND :'b_time' AS time_at,
       slotctl.lsn_at(:'a_time', exact => false) BETWEEN :'first' AND :'b' AS estimate,
       slotctl.consistent_point(:'first') <= :'a' AS consistent_point;
SELECT slotctl.lsn_at(NULL);
SELECT slotctl.lsn_at(now(), NULL);
SELECT slotctl.time_at(NULL);
SELECT slotctl.time_at('FFFF/0');
SELECT slotctl.consistent_point(NULL);
SELECT slotctl.consistent_point('0/1');

DROP FUNCTION ids;
DROP TABLE t;
