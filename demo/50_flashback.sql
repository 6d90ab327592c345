-- A plain table, which nobody has prepared for anything.
CREATE TABLE customers (id int PRIMARY KEY, name text, balance numeric(8, 2));
INSERT INTO customers VALUES (1, 'Ada', 120), (2, 'Grace', 75.5), (3, 'Edsger', 0);
CHECKPOINT;
SELECT now() AS before_lunch \gset

-- The accident, and work that goes on after it.
DELETE FROM customers;
INSERT INTO customers VALUES (4, 'Barbara', 10);

-- What happened?
SELECT xid, op, old_row, new_row FROM slotctl.changes(:'before_lunch', tables => '{customers}');
SELECT xid AS accident FROM slotctl.change_log
WHERE commit_time >= :'before_lunch' AND table_name = 'customers' AND op = 'delete' LIMIT 1 \gset

-- Read the repair, then apply it.  The later row stays.
SELECT slotctl.undo(:'before_lunch', xids => ARRAY[:'accident'::xid]);
SELECT slotctl.flashback(:'before_lunch', xids => ARRAY[:'accident'::xid]);
SELECT * FROM customers ORDER BY id;

