# Debezium is down for so long that its slot passes max_slot_wal_keep_size.  The
# slot comes back by itself, and gives every row from the archive.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive  qw(archive_node push_to_archive);
use SlotCtl::Debezium qw($LOOPBACK);
use SlotCtl::Docs     qw(doc_blocks);
use SlotCtl::Test;
use Test::More;

my $recipe = 'The slot reads the archive';
my $node = archive_node('main',
	conf =>
	  "$LOOPBACK\nmax_slot_wal_keep_size = 8MB\nslotctl.history_max_size = 2MB"
);
my $debezium = SlotCtl::Debezium->new($node);
my $state = "SELECT state FROM slotctl.slots WHERE slot_name = 'orders_cdc'";

sql($node, 'INSERT INTO t VALUES (2)');
is($debezium->read_until(2), '2', 'it reads a row, and stops');

for my $id (3 .. 5)
{
	sql($node,
		"INSERT INTO t VALUES ($id); ALTER TABLE t ADD c$id int; VACUUM FREEZE pg_class, pg_attribute"
	);
	push_to_archive($node);
}
wait_until($node, $state, is => 'in_archive');
sql($node, 'INSERT INTO t VALUES (6)');

is($debezium->run_recipe($recipe),
	'in_archive|t', 'the slot has lost nothing');

my %setting = map { split /=/ } split /\n/, join '',
  doc_blocks('docs/debezium.md', $recipe, 'ini');
is($debezium->read_until(6, %setting),
	'3 4 5 6', 'with the setting, every row comes');

done_testing();
