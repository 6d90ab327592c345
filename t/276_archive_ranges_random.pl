# Random ranges that only the archive has equal an ordinary slot, byte for byte:
# across DDL, VACUUM FREEZE and a promotion, with checkpoints in a loop.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use SlotCtl::Archive qw(archive_node push_to_archive);
use SlotCtl::Control qw(same_stream);
use SlotCtl::Test;
use SlotCtl::Workload;
use Test::More;

seed();

my $node = archive_node('main',
	conf => "slotctl.mark_distance = 256kB\nlog_statement = none");
my $workload = SlotCtl::Workload->new($node, rewrites => 0);
my $control = SlotCtl::Control->new($node);
my @steps = $workload->run(250);

# Enough catalog changes for a decoder to write a snapshot file on the way.
sql($node, "CREATE TEMP TABLE churn (a int); DROP TABLE churn;\n" x 100);
push @steps, $workload->run(100);
$workload->finish;
mark($node);
$control->finish;

$node->stop;
$node->set_standby_mode;
$node->start;
$node->promote;
sql($node, "
	SELECT pg_create_logical_replication_slot('later', 'test_decoding');
	ALTER TABLE w1 ADD late int; INSERT INTO w1 (id, late) VALUES (-1, 7)");
my $end = now_lsn($node);
my $later = sql($node,
	"SELECT * FROM pg_logical_slot_get_changes('later', '$end', NULL)");
sql($node, "SELECT pg_drop_replication_slot('later')");

my $changes = "SELECT * FROM slotctl.changes('$steps[50]', '$end')";
my $from_pg_wal = sql($node, $changes);
like(
	$from_pg_wal,
	qr/\|update\|\{.*"late": 7/s,
	'the changes span the promotion');

set_config(
	$node,
	'slotctl.history_max_size' => 2,
	max_slot_wal_keep_size => 8);
sql($node, 'VACUUM FREEZE');
push_to_archive($node);

my $checkpoints = IPC::Run::start(
	[ 'psql', '-Xq', $node->connstr('postgres') ],
	'<', \"CHECKPOINT \\watch 0.05\n",
	'>', '/dev/null');
$checkpoints->pump_nb;

for my $decoders ((1, 2) x 3)
{
	my ($from, $to) = ($steps[ rand 200 ], $steps[ 250 + rand 100 ]);

	same_stream(
		sql($node,
			"SET slotctl.max_parallel_decoders = $decoders; SELECT * FROM slotctl.decode('$from', '$to')"
		),
		$control->stream($from, $to),
		"from $from to $to, with $decoders decoders");
}
same_stream(
	sql($node, "SELECT * FROM slotctl.decode('$steps[0]', '$end')"),
	$control->stream($steps[0]) . "\n$later",
	'across the promotion');
same_stream(sql($node, $changes),
	$from_pg_wal, 'changes() gives what it gave from pg_wal');

ok($checkpoints->pumpable, 'checkpoints ran all along');
$checkpoints->kill_kill;
await(
	sub { 'these have gone: ' . leftovers($node) },
	sub { leftovers($node) !~ /pg_slotctl_range|pgsql_tmp/ });

done_testing();
