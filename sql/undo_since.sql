-- What has changed since the range must not make an undo silently wrong.
\pset tuples_only on
\pset format unaligned
\set VERBOSITY terse

-- Types and their limits.
CREATE TYPE state AS ENUM ('new', 'open');
CREATE TYPE address AS (street text, fax text);
CREATE TABLE t (p numeric(8, 2), v varchar(3), s state[], a address);
INSERT INTO t VALUES (12.49, 'v', '{open}', '(Main,555)');
SELECT slotctl.mark() AS start \gset
DELETE FROM t;
BEGIN;
ALTER TABLE t ALTER p TYPE numeric(8, 0);
SELECT slotctl.flashback(:'start');
ROLLBACK;
BEGIN;
ALTER TYPE state RENAME VALUE 'open' TO 'active';
ALTER TYPE state RENAME VALUE 'new' TO 'open';
SELECT slotctl.flashback(:'start');
ROLLBACK;
BEGIN;
ALTER TYPE address DROP ATTRIBUTE fax, ADD ATTRIBUTE email text;
SELECT slotctl.flashback(:'start');
ROLLBACK;
ALTER TYPE state ADD VALUE 'closed';
ALTER TABLE t ALTER p TYPE numeric(10, 2), ALTER v TYPE varchar(9);
SELECT slotctl.flashback(:'start');
TABLE t;
DROP TABLE t;

-- A value in a column that was added later keeps its row from being deleted.
CREATE TABLE t (id int PRIMARY KEY);
SELECT slotctl.mark() AS start \gset
INSERT INTO t VALUES (1) RETURNING xmin AS inserter \gset
ALTER TABLE t ADD c text, ADD d date DEFAULT '2024-02-03';
UPDATE t SET c = 'precious';
SELECT slotctl.flashback(:'start', xids => ARRAY[:'inserter'::xid]);
SELECT slotctl.flashback(:'start');
DROP TABLE t;

-- Another row has taken the key, by an insert or by an update.
CREATE TABLE t (id int PRIMARY KEY, owner text, balance int);
SELECT slotctl.mark() AS start \gset
INSERT INTO t SELECT g, 'ada', 100 FROM generate_series(1, 100) g;
UPDATE t SET balance = 0 WHERE id = 1 RETURNING xmin AS first \gset
UPDATE t SET balance = 0 WHERE id = 2 RETURNING xmin AS second \gset
UPDATE t SET balance = 0 WHERE id = 3 RETURNING xmin AS third \gset
DELETE FROM t WHERE id < 3;
INSERT INTO t VALUES (1, 'bob', 0);
UPDATE t SET id = 2, balance = 0 WHERE id = 100;
UPDATE t SET owner = 'Ada' WHERE id = 3;
SELECT slotctl.flashback(:'start', xids => ARRAY[:'first'::xid]);
SELECT slotctl.flashback(:'start', xids => ARRAY[:'second'::xid]);
SELECT slotctl.flashback(:'start', xids => ARRAY[:'third'::xid]);
SELECT * FROM t WHERE id <= 3 ORDER BY id;
DROP TABLE t;

-- Values are compared with no cast, and with their trailing spaces.
CREATE FUNCTION same(address) RETURNS text LANGUAGE sql AS $$ SELECT 'same' $$;
CREATE CAST (address AS text) WITH FUNCTION same;
CREATE TABLE t (a address, b bpchar);
INSERT INTO t VALUES ('(x,y)', 'a'), ('(z,z)', 'a  ');
SELECT slotctl.mark() AS start \gset
INSERT INTO t VALUES ('(z,z)', 'a');
SELECT undo_sql FROM slotctl.changes(:'start') \gexec
SELECT a, octet_length(b) FROM t;
DROP TABLE t;
DROP TYPE state, address CASCADE;

-- One orphan less does not excuse a new one.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (parent int);
SELECT slotctl.mark() AS start \gset
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (99);
SELECT pg_current_wal_insert_lsn() AS stop \gset
ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent NOT VALID;
INSERT INTO child VALUES (1);
SELECT slotctl.flashback(:'start', :'stop');
DROP TABLE child, parent;

-- A row may have moved to where WAL does not follow.
CREATE TABLE t (k int) PARTITION BY LIST (k);
CREATE TABLE logged PARTITION OF t FOR VALUES IN (1);
CREATE UNLOGGED TABLE fleeting PARTITION OF t DEFAULT;
INSERT INTO t VALUES (1);
SELECT slotctl.mark() AS start \gset
UPDATE t SET k = 2;
SELECT slotctl.flashback(:'start');
DROP TABLE t;

-- Restoring an identity column takes more rights than UPDATE.
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
CREATE ROLE regress_rows_updater REPLICATION;
GRANT SELECT, UPDATE ON t TO regress_rows_updater;
INSERT INTO t DEFAULT VALUES;
SELECT slotctl.mark() AS start \gset
UPDATE t SET id = DEFAULT;
SET ROLE regress_rows_updater;
\set VERBOSITY default
SELECT slotctl.flashback(:'start');
RESET ROLE;
DROP TABLE t;
DROP ROLE regress_rows_updater;
