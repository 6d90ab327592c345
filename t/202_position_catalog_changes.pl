# DDL after a position, and then a vacuum of the catalogs: with history a slot
# is exact, and without it the slot is refused.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'wal_keep_size = 64MB');
my @changes = (
	'ALTER TABLE t RENAME a TO b',
	'DROP TABLE t',
	'ALTER PUBLICATION p DROP TABLE t',
	'ALTER TABLE t ADD c int; VACUUM FULL pg_attribute, pg_class');

# Writes a row and changes its table.  Returns the position before the row.
sub write_then
{
	my ($change) = @_;

	sql($node,
		'SET client_min_messages = warning;
		 DROP TABLE IF EXISTS t; DROP PUBLICATION IF EXISTS p;
		 CREATE TABLE t (a int); CREATE PUBLICATION p FOR TABLE t; CHECKPOINT'
	);
	my $position = now_lsn($node);
	sql($node,
		"INSERT INTO t VALUES (1); $change;
		 VACUUM FREEZE pg_attribute, pg_class, pg_type, pg_publication_rel;
		 CHECKPOINT");
	return $position;
}

for my $change (@changes)
{
	my $position = write_then($change);

	sql($node,
		"SELECT slotctl.create_slot('plain', 'test_decoding', '$position');
		 SELECT slotctl.create_slot('published', 'pgoutput', '$position')");
	is( peek($node, 'plain'),
		'table public.t: INSERT: a[integer]:1',
		"with history: $change");
	like(
		sql($node,
			"SELECT encode(data, 'escape')
			 FROM pg_logical_slot_get_binary_changes('published', NULL, NULL,
				'proto_version', '1', 'publication_names', 'p')"),
		qr/^R.*public\\000t\\000.*a\\000.*^I.*1$/ms,
		'and through pgoutput');
	sql($node, "SELECT pg_drop_replication_slot('$_')")
	  for qw(plain published);
}

my $position = now_lsn($node);
sql($node,
	'INSERT INTO t VALUES (2); CREATE PUBLICATION younger FOR TABLE t');
warns_with(
	$node,
	"SELECT slotctl.create_slot('s', 'pgoutput', '$position')",
	'\w+',
	qr/publication.*younger/s,
	'a pgoutput slot older than a publication comes with a warning');
is( (   attempt(
			$node,
			"SELECT pg_drop_replication_slot('s');
			 SELECT slotctl.create_slot('s', 'pgoutput', pg_current_wal_insert_lsn());
			 SELECT pg_drop_replication_slot('s')"))[1],
	'',
	'a younger one does not');

sql($node, 'SELECT slotctl.disable_history()');
for my $change (@changes)
{
	$position = write_then($change);
	fails_with(
		$node, "SELECT slotctl.create_slot('s', 'pgoutput', '$position')",
		'55000',
		qr/HINT: .*\w+\/\w+/,
		"without history: $change");
	is(slot_names($node), '', 'no slot is left');
}

done_testing();
