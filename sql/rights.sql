CREATE ROLE regress_nobody;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE ROLE regress_consumer REPLICATION;
SELECT slotctl.mark() AS lsn \gset
SELECT FROM pg_create_logical_replication_slot('s', 'test_decoding');

-- Runs a statement as a role.  "$1" stands for a position that works.
CREATE FUNCTION try(role name, statement text, start_at pg_lsn) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SET LOCAL ROLE %I', role);
    EXECUTE statement USING start_at;
    RESET ROLE;
    RETURN 'yes';
EXCEPTION WHEN insufficient_privilege THEN
    RETURN 'no';
END $$;

SELECT statement,
       try('regress_nobody', 'SELECT count(*) FROM ' || statement, :'lsn') AS nobody,
       try('regress_monitor', 'SELECT count(*) FROM ' || statement, :'lsn') AS monitor,
       try('regress_consumer', 'SELECT count(*) FROM ' || statement, :'lsn') AS replication
FROM unnest(ARRAY[
    $$slotctl.history$$,
    $$slotctl.txn_lsn_time$$,
    $$slotctl.lsn_at(now())$$,
    $$slotctl.time_at($1)$$,
    $$slotctl.consistent_point($1)$$,
    $$slotctl.mark()$$,
    $$slotctl.create_slot('a', 'test_decoding', $1)$$,
    $$slotctl.create_slot('b', 'test_decoding', $1, force => true)$$,
    $$pg_create_logical_replication_slot_lsn('c', 'test_decoding', false, $1)$$,
    $$slotctl.seek_slot('s', $1)$$,
    $$slotctl.seek_slot('s', $1, force => true)$$,
    $$slotctl.peek_changes('s', NULL, NULL, 'restart-lsn', $1::text)$$,
    $$slotctl.peek_binary_changes('s', NULL, NULL)$$,
    $$slotctl.get_changes('s', NULL, NULL)$$,
    $$slotctl.get_binary_changes('s', NULL, NULL, 'restart-lsn', $1::text)$$,
    $$slotctl.decode($1)$$,
    $$slotctl.decode_binary($1)$$,
    $$slotctl.enable_history()$$,
    $$slotctl.disable_history()$$]) statement;

SELECT slot_name, pg_drop_replication_slot(slot_name) FROM pg_replication_slots
WHERE plugin IS DISTINCT FROM 'pg_slotctl' ORDER BY 1;
DROP FUNCTION try;
DROP ROLE regress_nobody, regress_monitor, regress_consumer;
