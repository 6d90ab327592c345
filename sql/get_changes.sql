\set VERBOSITY sqlstate
\set plain '''include-xids'', ''off'', ''skip-empty-xacts'', ''on'''
CREATE TABLE t (id int);
SELECT slotctl.mark() AS first \gset
INSERT INTO t VALUES (1);
SELECT pg_current_wal_insert_lsn() AS lsn, now() AS time \gset
INSERT INTO t VALUES (2);
SELECT pg_current_wal_insert_lsn() AS upto \gset
SELECT lsn AS created FROM pg_create_logical_replication_slot('s', 'test_decoding') \gset
INSERT INTO t VALUES (3);

-- Without the new options they are the server's functions.
SELECT data FROM slotctl.peek_changes('s', NULL, NULL, :plain);
SELECT count(*) > 0 AS has_rows FROM slotctl.peek_changes('s', NULL, NULL);

-- Peeks start where they are told, and honour both limits.
SELECT data FROM slotctl.peek_changes('s', NULL, NULL, 'restart-lsn', :'lsn', :plain);
SELECT data FROM slotctl.peek_changes('s', :'upto', NULL, :plain, 'restart-time', :'time');
SELECT data FROM slotctl.peek_changes('s', NULL, 1, 'restart-lsn', :'first', :plain);
SELECT pg_typeof(data), encode(data, 'escape')
FROM slotctl.peek_binary_changes('s', :'upto', NULL, 'restart-lsn', :'lsn', :plain);
SELECT confirmed_flush_lsn = :'created' AS unmoved FROM pg_replication_slots WHERE slot_name = 's';

-- A get leaves the slot after what it gave.
SELECT data FROM slotctl.get_changes('s', NULL, 1, 'restart-lsn', :'first', :plain);
SELECT data FROM slotctl.get_changes('s', NULL, NULL, :plain);
SELECT encode(data, 'escape')
FROM slotctl.get_binary_changes('s', :'upto', NULL, 'restart-time', :'time', :plain);

-- Errors, none of which moves the slot.
SELECT slotctl.get_changes(NULL, NULL, NULL);
SELECT slotctl.get_changes('missing', NULL, NULL, 'restart-lsn', :'lsn');
SELECT slotctl.get_changes('s', NULL, NULL, 'restart-lsn');
SELECT slotctl.get_changes('s', NULL, NULL, 'restart-lsn', NULL);
SELECT slotctl.get_changes('s', NULL, NULL, 'restart-lsn', 'FFFF/0');
SELECT slotctl.get_changes('s', NULL, NULL, 'restart-lsn', 'nonsense');
SELECT slotctl.get_changes('s', NULL, NULL, 'restart-time', 'nonsense');
SELECT slotctl.get_changes('s', NULL, NULL, 'restart-lsn', :'lsn', 'restart-time', :'time');
SELECT slotctl.get_changes('s', NULL, NULL, 'restart-lsn', :'first', 'no-such-option', 'x');
SELECT data FROM slotctl.get_changes('s', NULL, NULL, :plain);

SELECT slot_name, pg_drop_replication_slot(slot_name) FROM pg_replication_slots
WHERE plugin IS DISTINCT FROM 'pg_slotctl';
DROP TABLE t;
