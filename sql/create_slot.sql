\set VERBOSITY sqlstate
CREATE TABLE t (id int);
SELECT slotctl.mark() AS first \gset
INSERT INTO t VALUES (1);
SELECT pg_current_wal_insert_lsn() AS lsn, now() AS time \gset
INSERT INTO t VALUES (2);

SELECT slot_name, lsn = :'lsn' AS at_position, restart_lsn <= lsn AS restarts_before
FROM slotctl.create_slot('by_lsn', 'test_decoding', :'lsn'::pg_lsn);
SELECT lsn = slotctl.lsn_at(:'time') AS at_position
FROM slotctl.create_slot('by_time', 'test_decoding', :'time'::timestamptz);
SELECT lsn = :'lsn' AS at_position
FROM slotctl.create_slot(start_at => :'lsn', plugin => 'test_decoding', slot_name => 'by_text',
                         temporary => true, two_phase => true, failover => false, force => false);

-- pg_tm_aux's call needs no schema.
SELECT slot_name, lsn = :'lsn' AS at_position
FROM pg_create_logical_replication_slot_lsn('aux', 'test_decoding', false, :'lsn');

SELECT slot_name, slot_type, temporary, two_phase,
       (SELECT string_agg(data, ', ') FROM pg_logical_slot_peek_changes(slot_name, NULL, NULL)
        WHERE data LIKE 'table%') AS changes
FROM pg_replication_slots WHERE plugin = 'test_decoding' ORDER BY 1;

-- NULLs.
SELECT slotctl.create_slot(NULL, 'test_decoding', :'lsn');
SELECT slotctl.create_slot('s', NULL, :'lsn');
SELECT slotctl.create_slot('s', 'test_decoding', NULL);
SELECT slotctl.create_slot('s', 'test_decoding', :'lsn', temporary => NULL);
SELECT slotctl.create_slot('s', 'test_decoding', :'lsn', force => NULL);
SELECT pg_create_logical_replication_slot_lsn(NULL, 'test_decoding', false, :'lsn');
SELECT pg_create_logical_replication_slot_lsn('s', 'test_decoding');

-- Bad names and plugins.
SELECT slotctl.create_slot('by_lsn', 'test_decoding', :'lsn');
SELECT slotctl.create_slot('Bad name', 'test_decoding', :'lsn');
SELECT slotctl.create_slot('', 'test_decoding', :'lsn');
-- The server's reason for these differs between versions.
CREATE FUNCTION fails(plugin name, start_at text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    PERFORM slotctl.create_slot('s', plugin, start_at);
    RETURN false;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM ~ plugin OR SQLERRM ~ 'output plugin';
END $$;
SELECT fails('no_such_plugin', :'lsn') AS missing, fails('plpgsql', :'lsn') AS not_a_plugin;

-- Bad positions, which force does not excuse.
SELECT slotctl.create_slot('s', 'test_decoding', 'FFFF/0', force => true);
SELECT slotctl.create_slot('s', 'test_decoding', '0/1', force => true);
SELECT pg_create_logical_replication_slot_lsn('s', 'test_decoding', false, '0/1', true);

SELECT slot_name, pg_drop_replication_slot(slot_name) FROM pg_replication_slots
WHERE plugin IS DISTINCT FROM 'pg_slotctl' ORDER BY 1;
DROP FUNCTION fails;
DROP TABLE t;
