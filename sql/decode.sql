\set VERBOSITY sqlstate
\set plain '''test_decoding'', ''include-xids'', ''off'', ''skip-empty-xacts'', ''on'''
CREATE TABLE t (id int, day date);
CREATE PUBLICATION p FOR TABLE t;
SELECT slotctl.mark() AS a \gset
INSERT INTO t VALUES (1, '2020-02-03');
SELECT FROM pg_logical_emit_message(false, 'prefix', 'before b');
SELECT pg_current_wal_insert_lsn() AS b \gset
SELECT FROM pg_logical_emit_message(false, 'prefix', 'after b');
BEGIN;
INSERT INTO t VALUES (2, NULL);
ROLLBACK;
ALTER TABLE t ALTER id TYPE float4;
INSERT INTO t VALUES (3.5, NULL);
SELECT pg_current_wal_insert_lsn() AS c \gset

-- Two ranges that meet give everything once.
SELECT data FROM slotctl.decode(:'a', :'b', :plain);
SELECT data FROM slotctl.decode(:'b', :'c', :plain);
SELECT pg_typeof(lsn), pg_typeof(xid), pg_typeof(data) FROM slotctl.decode(:'a') LIMIT 1;

-- Values follow the caller's settings.
SET DateStyle = German;
SELECT data FROM slotctl.decode(:'a', :'b', :plain) WHERE data LIKE 'table%';
RESET DateStyle;

-- Binary output needs decode_binary.
SELECT chr(get_byte(data, 0)) AS message
FROM slotctl.decode_binary(:'a', :'b', 'pgoutput', 'proto_version', '1', 'publication_names', 'p');
SELECT slotctl.decode(:'a', :'b', 'pgoutput', 'proto_version', '1', 'publication_names', 'p');
SELECT encode(data, 'escape') FROM slotctl.decode_binary(:'a', :'b') WHERE data LIKE 'table%';

-- The calling query may use the table, whose type has changed since, and may
-- read two ranges at once.
SELECT t.id, d.data FROM t, slotctl.decode(:'a', :'b') d WHERE d.data LIKE 'table%' ORDER BY 1;
SELECT count(*) FROM slotctl.decode(:'a', :'c', :plain) x JOIN slotctl.decode(:'b', :'c', :plain) y
    USING (lsn, xid, data);

-- It works in a transaction that has written, and in one that cannot.
BEGIN;
INSERT INTO t VALUES (4, NULL);
SELECT count(*) FROM slotctl.decode(:'a') WHERE data LIKE 'table%';
ROLLBACK;
BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY;
SELECT count(*) FROM slotctl.decode(:'a') WHERE data LIKE 'table%';
COMMIT;

SELECT slotctl.decode(:'a', NULL, NULL);
SELECT slotctl.decode(:'a', NULL, 'test_decoding', 'include-xids');
SELECT slotctl.decode(:'a', NULL, 'test_decoding', NULL, 'on');
SELECT slotctl.decode(:'a', NULL, 'test_decoding', VARIADIC NULL::text[]);
SELECT slotctl.decode(:'a', NULL, 'test_decoding', VARIADIC '{{a,b},{c,d}}'::text[]);

SELECT slot_name FROM pg_replication_slots WHERE slot_name !~ '^pg_slotctl_keeper';
DROP PUBLICATION p;
DROP TABLE t;
