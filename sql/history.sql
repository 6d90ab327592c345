\set VERBOSITY sqlstate
SELECT slotctl.mark() AS first \gset
CREATE TABLE t (id int);
SELECT slotctl.mark() AS second \gset

SELECT state, oldest_lsn <= :'first' AS has_first, oldest_time <= last_mark_time AS in_order,
       retained_bytes > 0 AS holds_wal
FROM slotctl.history;

SELECT pg_typeof(create_time), pg_typeof(create_lsn), pg_typeof(snp_xmin), pg_typeof(snp_xmax)
FROM slotctl.txn_lsn_time WHERE create_lsn = :'second';

-- Marks are in order, and a quiet one has xmin = xmax.
SELECT a.create_lsn < b.create_lsn AS lsn, a.create_time <= b.create_time AS time,
       a.snp_xmax < b.snp_xmax AS xmax, b.snp_xmin <= b.snp_xmax AS xmin
FROM slotctl.txn_lsn_time a, slotctl.txn_lsn_time b
WHERE a.create_lsn = :'first' AND b.create_lsn = :'second';

-- A mark sees the caller's open transaction, and outlives its rollback.
BEGIN;
SELECT pg_current_xact_id() AS xid \gset
SELECT slotctl.mark() AS third \gset
ROLLBACK;
SELECT snp_xmin <= :'xid' AND :'xid' < snp_xmax AS was_running
FROM slotctl.txn_lsn_time WHERE create_lsn = :'third';

-- An index finds a mark by either key.
SET enable_seqscan = off;
SELECT count(*) FROM slotctl.txn_lsn_time WHERE create_lsn = :'third';
SELECT create_time AS third_time FROM slotctl.txn_lsn_time WHERE create_lsn = :'third' \gset
SELECT create_lsn = :'third' AS found FROM slotctl.txn_lsn_time WHERE create_time = :'third_time';
RESET enable_seqscan;

-- Marks are not the user's to change.
DELETE FROM slotctl.txn_lsn_time;

-- Both switches can be repeated.
SELECT slotctl.disable_history(), slotctl.disable_history();
SELECT state FROM slotctl.history;
SELECT slotctl.mark();
SELECT slotctl.enable_history(), slotctl.enable_history();
SELECT slotctl.mark() > :'third' AS marked;
SELECT state, oldest_lsn > :'third' AS new_window FROM slotctl.history;

DROP TABLE t;
