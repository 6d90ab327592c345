-- An undo fires nothing again, and leaves no constraint broken.
\pset tuples_only on
\pset format unaligned

CREATE TABLE parent (id int PRIMARY KEY, name text);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE audit (what text);
ALTER TABLE parent REPLICA IDENTITY FULL;
ALTER TABLE child REPLICA IDENTITY FULL;
ALTER TABLE audit REPLICA IDENTITY FULL;
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN INSERT INTO public.audit VALUES (TG_NAME || ' ' || TG_OP); RETURN NULL; END $$;
INSERT INTO parent VALUES (1, 'a'), (2, 'b');
INSERT INTO child VALUES (10, 1), (11, 1), (20, 2), (30, NULL);
CREATE TRIGGER usual AFTER INSERT OR UPDATE OR DELETE ON child FOR EACH ROW EXECUTE FUNCTION audit();
CREATE TRIGGER "Always" AFTER INSERT OR DELETE ON parent EXECUTE FUNCTION audit();
CREATE TRIGGER replica AFTER INSERT OR DELETE ON parent EXECUTE FUNCTION audit();
ALTER TABLE parent ENABLE ALWAYS TRIGGER "Always", ENABLE REPLICA TRIGGER replica;
CREATE RULE noted AS ON UPDATE TO parent DO ALSO INSERT INTO audit VALUES ('rule');
CREATE VIEW state AS SELECT
	(SELECT string_agg(p::text, '' ORDER BY id) FROM parent p) AS parents,
	(SELECT string_agg(c::text, '' ORDER BY id) FROM child c) AS children,
	(SELECT count(*) FROM audit) AS audited;

SELECT slotctl.mark() AS start \gset
DELETE FROM parent WHERE id = 1;
UPDATE parent SET id = 3 WHERE id = 2;
TABLE state;

-- One table alone would break the foreign key, from either side.
SELECT slotctl.flashback(:'start', tables => '{child}');
SELECT slotctl.flashback(:'start', tables => '{parent}');
SELECT slotctl.flashback(:'start');
TABLE state;
SHOW session_replication_role;
SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = 'parent'::regclass AND NOT tgisinternal ORDER BY 1;

-- A rule that cannot be silenced.
ALTER TABLE parent ENABLE ALWAYS RULE noted;
SELECT slotctl.flashback(:'start');
DROP VIEW state;
DROP TABLE parent, child, audit;
DROP FUNCTION audit;

-- Foreign keys between partitioned tables, over columns of unlike types.
CREATE TABLE parent (a bigint, b text COLLATE "C", PRIMARY KEY (a, b)) PARTITION BY LIST (a);
CREATE TABLE parent1 PARTITION OF parent FOR VALUES IN (1);
CREATE TABLE parent2 PARTITION OF parent DEFAULT;
CREATE TABLE child (b varchar COLLATE "POSIX", a int, FOREIGN KEY (a, b) REFERENCES parent) PARTITION BY LIST (a);
CREATE TABLE child1 PARTITION OF child DEFAULT;
SELECT slotctl.mark() AS start \gset
INSERT INTO parent VALUES (1, 'x'), (2, 'y');
INSERT INTO child VALUES ('y', 2), (NULL, 7);
\set VERBOSITY terse
SELECT slotctl.flashback(:'start', tables => '{parent}');
SELECT slotctl.flashback(:'start', tables => '{parent1}');
SELECT slotctl.flashback(:'start');
DROP TABLE child, parent;

-- Rows that broke a NOT VALID foreign key before are not the undo's fault.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child AS SELECT 99 AS parent;
ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent NOT VALID;
SELECT slotctl.mark() AS start \gset
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (1);
SELECT slotctl.flashback(:'start', tables => '{parent}');
SELECT slotctl.flashback(:'start');
DROP TABLE child, parent;

-- Deferrable constraints may be broken on the way, but not at the end.
CREATE TABLE seat (n int PRIMARY KEY DEFERRABLE, who text, during int4range,
	EXCLUDE USING gist ((during * '[0,100)') WITH &&) WHERE (who <> 'guest') DEFERRABLE);
ALTER TABLE seat REPLICA IDENTITY FULL;
INSERT INTO seat VALUES (1, 'a', '[1,2)'), (2, 'b', '[2,3)'), (3, 'guest', '[1,9)');
SELECT slotctl.mark() AS start \gset
UPDATE seat SET n = n + 1;
SELECT slotctl.flashback(:'start');
SELECT * FROM seat ORDER BY n;
SELECT slotctl.mark() AS start \gset
DELETE FROM seat WHERE n = 1;
SELECT pg_current_wal_insert_lsn() AS stop \gset
INSERT INTO seat VALUES (1, 'c', '[7,8)');
SELECT slotctl.flashback(:'start', :'stop');
UPDATE seat SET n = 9, during = '[1,2)' WHERE who = 'c';
SELECT slotctl.flashback(:'start', :'stop');
DROP TABLE seat;
