\set VERBOSITY sqlstate
CREATE TABLE t (id int);
SELECT slotctl.mark() AS first \gset
INSERT INTO t VALUES (1);
SELECT pg_current_wal_insert_lsn() AS lsn, now() AS time \gset
INSERT INTO t VALUES (2);
SELECT FROM pg_create_logical_replication_slot('s', 'test_decoding');
CREATE TEMP VIEW pending AS
    SELECT data FROM pg_logical_slot_peek_changes('s', NULL, NULL) WHERE data LIKE 'table%';

-- Back to before the slot existed, forward, and to where it already is.
SELECT slot_name, lsn = :'first' AS at_position, restart_lsn <= lsn AS restarts_before
FROM slotctl.seek_slot('s', :'first'::pg_lsn);
TABLE pending;
SELECT FROM slotctl.seek_slot('s', :'time'::timestamptz);
TABLE pending;
SELECT FROM slotctl.seek_slot(start_at => :'lsn', slot_name => 's', force => false);
SELECT FROM slotctl.seek_slot('s', :'lsn');
TABLE pending;

SELECT slotctl.seek_slot(NULL, :'lsn');
SELECT slotctl.seek_slot('s', NULL);
SELECT slotctl.seek_slot('s', :'lsn', NULL);
SELECT slotctl.seek_slot('s', 'nonsense');
SELECT slotctl.seek_slot('missing', :'lsn');
SELECT FROM pg_create_physical_replication_slot('physical');
SELECT slotctl.seek_slot('physical', :'lsn');
SELECT slotctl.seek_slot(slot_name, :'lsn') FROM pg_replication_slots WHERE plugin = 'pg_slotctl';

SELECT confirmed_flush_lsn = :'lsn' AS unchanged, active
FROM pg_replication_slots WHERE slot_name = 's';
SELECT FROM slotctl.seek_slot('s', now());
TABLE pending;

SELECT pg_drop_replication_slot('s'), pg_drop_replication_slot('physical');
DROP TABLE t;
