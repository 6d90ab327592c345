# Uninstalling as docs/operations.md describes it, and in the wrong order.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Docs qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my $doc = 'docs/operations.md';
my $drop = doc_sql($doc, 'Uninstalling');
my $drop_keepers = doc_sql($doc, 'If the library is no longer preloaded');
my $all_slots =
  "SELECT string_agg(plugin, ',' ORDER BY plugin) FROM pg_replication_slots";
my $primary = start_node('primary');
my $standby = start_standby('standby', $primary);

sub preload
{
	my ($libraries) = @_;

	restart_with($_, "shared_preload_libraries = '$libraries'")
	  for $primary, $standby;
	return;
}

sql($primary, 'CREATE TABLE t (id int)');
my $start = mark($primary);
sql($primary,
	"INSERT INTO t VALUES (1); SELECT slotctl.create_slot('past', 'test_decoding', '$start')"
);
wait_until($standby, 'SELECT failover_ready FROM slotctl.slots');

sql($primary, $drop);
is(sql($primary, $all_slots),
	'test_decoding', 'the keeper goes with the extension');
wait_until($standby, $all_slots, is => '');
is( sql($primary,
		"SELECT count(*) FROM pg_proc WHERE probin ~ 'slotctl';
		 SELECT count(*) FROM pg_event_trigger;
		 SELECT count(*) FROM pg_foreign_data_wrapper"),
	"0\n0\n0",
	'and so does all that was outside its schema');
preload('');
is( peek($primary, 'past'),
	'table public.t: INSERT: id[integer]:1',
	'a slot made in the past works without the library');
sql($primary, "SELECT pg_drop_replication_slot('past')");

preload('pg_slotctl');
sql($primary, 'CREATE EXTENSION pg_slotctl');
wait_for_history($primary);
$primary->wait_for_catchup($standby);
wait_for_history($standby);
preload('');

for my $node ($primary, $standby)
{
	is( warns_with(
			$node,
			'SELECT state FROM slotctl.history',
			'55000',
			qr/holds WAL without limit/,
			'with the library not preloaded, ' . $node->name . ' warns'),
		'stalled',
		'and history is stalled');
}

# Other tests share the installed file, so point the functions at a missing one.
sql($primary,
	"UPDATE pg_proc SET probin = probin || '_gone' WHERE probin ~ 'slotctl'");
for my $node ($primary, $standby)
{
	sql($node, $drop_keepers);
	is(sql($node, $all_slots), '', 'its keeper can be dropped directly');
}
fails_with($primary, $drop, '58P01', qr/pg_slotctl_gone/,
	'without the file, DROP EXTENSION fails');
sql($primary, doc_sql($doc, 'If the files were removed first') . $drop);
is( sql($primary,
		"SELECT count(*) FROM pg_extension WHERE extname = 'pg_slotctl'"),
	0,
	'until the event trigger is disabled');

done_testing();
