# Archive-backed slots at random positions of a hard workload equal ordinary
# slots, byte for byte: across DDL, VACUUM FREEZE and a promotion, with
# checkpoints in a loop, and on into pg_wal.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use SlotCtl::Archive qw(archive_node push_to_archive);
use SlotCtl::Control qw(same_stream);
use SlotCtl::Stream  qw(receive plugins plugin_options create_controls
  control_stream drop_controls is_archive_backed);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text);
use SlotCtl::Workload;
use Test::More;

seed();
my $starts = $ENV{SLOTCTL_STARTS} // 3;
my $node = archive_node('main', conf => <<'CONF');
slotctl.mark_distance = 256kB
slotctl.history_max_size = 2MB
log_statement = none
CONF
my $workload = SlotCtl::Workload->new($node, rewrites => 0);
create_controls($node);
my @steps = $workload->run(250);

# Enough catalog changes for the snapshot builder to be purged on the way.
sql($node, "CREATE TEMP TABLE churn (a int); DROP TABLE churn;\n" x 150);
push @steps, $workload->run(100);
$workload->finish;

# The server starts a new timeline.
$node->stop;
$node->set_standby_mode;
$node->start;
$node->promote;
sql($node, 'ALTER TABLE w1 ADD late int; INSERT INTO w1 (id) VALUES (-1)');
my $end = sql($node,
	'SELECT FROM pg_current_xact_id(); SELECT pg_current_wal_flush_lsn()');

my @cases;
for my $plugin (plugins())
{
	for my $number (1 .. $starts)
	{
		my $start = $steps[ rand 200 ];

		$start = lsn_text(lsn_number($start) + int rand 300) if rand() < 0.5;
		push @cases,
		  [ $plugin, $start, control_stream($node, $plugin, $start, $end) ];
	}
}
is(scalar(grep { length $_->[2] < 500 } @cases), 0, 'the controls have rows');
drop_controls($node);
sql($node, 'VACUUM FREEZE');
push_to_archive($node);

my $checkpoints = IPC::Run::start(
	[ 'psql', '-Xq', $node->connstr('postgres') ],
	'<', \"CHECKPOINT \\watch 0.02\n",
	'>', '/dev/null');
$checkpoints->pump_nb;

for my $number (0 .. $#cases)
{
	my ($plugin, $start, $expected) = @{ $cases[$number] };
	my %options = plugin_options($plugin);

	sql($node, "SELECT slotctl.create_slot('s', '$plugin', '$start')");
	ok(is_archive_backed($node, 's'), "$start is in the archive");

	my $arguments = join '', map { ", '$_'" } %options;
	my $rows = sql(
		$node,
		"SELECT encode(data, 'hex')
		 FROM pg_logical_slot_peek_binary_changes('s', '$end', NULL$arguments)");
	same_stream(join('', map { pack('H*', $_) . "\n" } split /\n/, $rows),
		$expected, "$plugin in SQL")
	  unless $plugin eq 'pgoutput';

	same_stream(scalar receive($node, 's', options => \%options, end => $end),
		$expected, "$plugin over the replication protocol");
	sql($node, "SELECT pg_drop_replication_slot('s')");
}

# One stream passes over to pg_wal in the middle of a transaction with DDL.
my $open = session($node);
sql($node,
	"SELECT pg_create_logical_replication_slot('control', 'test_decoding')");
my $start = now_lsn($node);
$open->query(
	'BEGIN; ALTER TABLE w2 ADD late int; INSERT INTO w2 (id) VALUES (-1)');
sql($node, 'INSERT INTO w3 (id) VALUES (-1); SELECT pg_switch_wal()');
sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$steps[0]')");
sql($node, 'SELECT pg_current_xact_id(); SELECT pg_switch_wal()');
mark($node);
$open->query('INSERT INTO w2 (id, late) VALUES (-2, 7); COMMIT');
$end = sql($node,
	'SELECT FROM pg_current_xact_id(); SELECT pg_current_wal_flush_lsn()');
my $expected = receive($node, 'control', start => $start, end => $end);
like($expected, qr/late\[integer\]:7/, 'the control has that transaction');
my $log_start = -s $node->logfile;
same_stream(scalar receive($node, 's', start => $start, end => $end),
	$expected, 'a transaction that spans the passage is whole');
like(
	PostgreSQL::Test::Utils::slurp_file($node->logfile, $log_start),
	qr/"s" has caught up with pg_wal/,
	'the server\'s reader did take over');

ok($checkpoints->pumpable, 'checkpoints ran all along');
$checkpoints->kill_kill;

done_testing();
