# get_changes and its kin with 'restart-lsn' and 'restart-time' where history
# is too short.  sql/get_changes.sql has the cases where it is long enough.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main',
	conf => 'wal_keep_size = 64MB',
	extension => 0);

sql($node, 'CREATE TABLE t (a int); CHECKPOINT');
my ($lsn, $time) = split /\|/,
  sql($node, 'SELECT pg_current_wal_insert_lsn(), now()');
sql($node, <<'SQL');
INSERT INTO t VALUES (1);
ALTER TABLE t RENAME a TO b;
VACUUM pg_attribute;
CHECKPOINT;
INSERT INTO t VALUES (2);
CREATE EXTENSION pg_slotctl;
SELECT slotctl.mark();
INSERT INTO t VALUES (3);
SELECT pg_create_logical_replication_slot('s', 'test_decoding');
SQL

my $state = "SELECT restart_lsn, confirmed_flush_lsn, catalog_xmin
	FROM pg_replication_slots WHERE slot_name = 's'";
my $before = sql($node, $state);
my $rows = join "\n", map { "table public.t: INSERT: b[integer]:$_" } 2, 3;

for my $option (
	"'restart-lsn', '$lsn'",
	"'restart-time', '$time'",
	"'restart-lsn', '0/1'",
	"'restart-time', '2001-01-01'")
{
	my ($output, $warning) = attempt(
		$node,
		"SELECT data FROM slotctl.peek_changes('s', NULL, NULL, $option)
		 WHERE data LIKE 'table%'");

	is($output, $rows, "$option: the rows that can be exact");
	my ($named) = grep { $_ ne $lsn and $_ ne '0/1' }
	  $warning =~ /WARNING/ ? $warning =~ m{\b(\w+/\w+)}g : ();
	is( sql($node,
			"SELECT data FROM slotctl.decode('@{[ $named // 'none' ]}')
			 WHERE data LIKE 'table%'"),
		$rows,
		'with a warning that names where they start');
}
is(sql($node, $state), $before, 'peeking left the slot where it was');

is( warns_with(
		$node,
		"SELECT data FROM slotctl.get_changes('s', NULL, NULL, 'restart-lsn', '$lsn')
		 WHERE data LIKE 'table%'",
		'\w+', qr{\w+/\w+}, 'get_changes warns too'),
	$rows,
	'gives the same rows');
is(peek($node, 's'), '', 'and consumes them');
is(slot_names($node), 's', 'no other slot is left');

done_testing();
