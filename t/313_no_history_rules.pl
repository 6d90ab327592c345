# With no slot, a change to any catalog row that decoding reads is refused, and
# the refusal names it.  Each case is one rule of src/restart/catalog_deps.c.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Ddl qw(ddl_objects ddl_writes);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0, conf => 'wal_keep_size = 64MB');
my $session = session($node);
my %writes = (ddl_writes(), '' => 'SELECT');
my $cases = 0;

for my $case (split /\n/, <<'CASES')
 | REVOKE SELECT ON pg_proc FROM PUBLIC | system catalog pg_proc
 | ANALYZE @.plain; GRANT SELECT ON pg_class TO @_role | system catalog pg_class
 | REINDEX INDEX pg_enum_oid_index | system catalog pg_enum
 | ALTER FUNCTION int4out COST 2 | a built-in object
@.father | GRANT SELECT ON @.father TO @_role | table @.father has
@.father | ALTER TABLE @.child NO INHERIT @.bare | system catalog pg_inherits
@_other.root | GRANT SELECT (a) ON @_other.root TO @_role | table @_other.root has
@_other.root | ALTER INDEX @_other.root_pkey RENAME TO renamed | index @_other.renamed has
@_other.root | ALTER SCHEMA @_other OWNER TO @_role | schema @_other has
@.keyed | ALTER OPERATOR CLASS @.ops USING btree RENAME TO renamed | operator class @.renamed
@.keyed | ALTER OPERATOR FAMILY @.ops USING btree ADD FUNCTION 4 (int, int) btequalimage | operator class @.ops
@.typed | ALTER FUNCTION @.distance RENAME TO renamed | function @.renamed
@.plain | ALTER FUNCTION @.one RENAME TO renamed | function @.renamed
@.plain | ALTER SEQUENCE @.ids RENAME TO renamed | sequence @.renamed
@.plain | ALTER COLLATION @.plain RENAME TO renamed | collation @.renamed
@.plain | ALTER PUBLICATION @ DROP TABLE @.plain | a publication of table @.plain
@.loose | SELECT pg_replication_origin_drop('@_origin') | replication origin
CASES
{
	my ($table, $ddl, $cause) = split / \| /, $case;
	my $schema = 's' . ++$cases;

	$session->query(ddl_objects() =~ s/@/$schema/gr . 'CHECKPOINT');
	my $start = now_lsn($node);
	$session->query("$writes{$table}; $ddl" =~ s/@/$schema/gr);
	$cause =~ s/@/$schema/;
	fails_with($node, "SELECT slotctl.decode('$start')",
		'55000', qr/\Q$cause/, $ddl);
}

# The command invalidates the schema's tables, but cannot see one that is new.
SKIP:
{
	skip 'schemas can be published from 15 on', 1 if major() < 15;
	$session->query(
		'CREATE SCHEMA fresh; CREATE PUBLICATION fresh FOR TABLES IN SCHEMA fresh; CHECKPOINT'
	);
	my $start = now_lsn($node);
	$session->query(
		'BEGIN; CREATE TABLE fresh.t (id int); INSERT INTO fresh.t VALUES (1)'
	);
	sql($node, 'ALTER PUBLICATION fresh DROP TABLES IN SCHEMA fresh');
	$session->query('COMMIT');
	fails_with(
		$node,
		"SELECT slotctl.decode('$start')",
		'55000',
		qr/a publication has/,
		'a schema leaves a publication while one of its tables is created');
}

done_testing();
