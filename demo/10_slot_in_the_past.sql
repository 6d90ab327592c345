-- The extension keeps history from the moment it is created.
CREATE EXTENSION pg_slotctl;
SELECT slotctl.mark();
SELECT state, oldest_lsn, oldest_time FROM slotctl.history;

-- Write some rows.  No consumer has a slot.
CREATE TABLE orders (id int PRIMARY KEY, item text);
INSERT INTO orders VALUES (1, 'anvil');
SELECT now() AS back_then \gset
INSERT INTO orders VALUES (2, 'bellows'), (3, 'chisel');
UPDATE orders SET item = 'big anvil' WHERE id = 1;

-- Change the table, and clear its old definition out of the catalogs.
ALTER TABLE orders RENAME item TO product;
DELETE FROM orders WHERE id = 2;
INSERT INTO orders VALUES (4, 'drill');
VACUUM;

-- Make a slot at the past time.
\echo :back_then
SELECT * FROM slotctl.create_slot('replay', 'test_decoding', :'back_then');

-- It is an ordinary slot.  It gives all that came after the first row, with
-- the column names of the time.
SELECT * FROM pg_logical_slot_get_changes('replay', NULL, NULL, 'skip-empty-xacts', 'on');

-- What has been consumed can be had again.
SELECT * FROM slotctl.seek_slot('replay', :'back_then');
SELECT count(*) FROM pg_logical_slot_get_changes('replay', NULL, NULL, 'skip-empty-xacts', 'on');
SELECT pg_drop_replication_slot('replay');

