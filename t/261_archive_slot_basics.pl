# Slots whose WAL is only in the archive: how they are made, what they hold, and
# that they give an error and never a gap when they cannot be read.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(move);
use IPC::Run;
use SlotCtl::Archive qw(archive_node push_to_archive segment_of);
use SlotCtl::Stream  qw(receive receive_command is_archive_backed);
use SlotCtl::Test;
use Test::More;

my $node = archive_node('main', conf => 'slotctl.history_max_size = 2MB');
sql($node, 'CREATE TABLE t (id int PRIMARY KEY)');
mark($node);

# Each row is in segments of its own.
my %lsn;
for my $id (1 .. 3)
{
	$lsn{$id} = now_lsn($node);
	sql($node, "INSERT INTO t VALUES ($id)");
	push_to_archive($node);
}
sql($node, 'INSERT INTO t VALUES (4)');

sub seek_to { return sql($node, "SELECT slotctl.seek_slot('s', '$_[0]')") }

sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$lsn{1}')");
ok(is_archive_backed($node, 's'), 'create_slot reaches into the archive');
is(ids(peek($node, 's')), '1 2 3 4', 'the server\'s SQL functions read it');

push_to_archive($node);
is( sql($node,
		"SELECT wal_status FROM pg_replication_slots WHERE slot_name = 's'"),
	'reserved',
	'it stays valid while the WAL that it held is removed');

sql($node, "SELECT pg_copy_logical_replication_slot('s', 'copy')");
is(ids(scalar receive($node, 'copy')), '1 2 3 4', 'a copy of it streams');
sql($node, "SELECT pg_drop_replication_slot('copy')");

$node->restart;
is(ids(peek($node, 's')), '1 2 3 4', 'it survives a restart');
crash($node);
is(ids(scalar receive($node, 's', end => $lsn{2})), '1', '... and a crash');
is(ids(scalar receive($node, 's')),
	'2 3 4', 'a consumer resumes in the archive');

await(
	'the slot has a restart point of its own',
	sub {
		mark($node);
		receive($node, 's');
		not is_archive_backed($node, 's');
	});
sql($node, 'INSERT INTO t VALUES (5)');
is(ids(scalar receive($node, 's')), '5', 'once caught up, it is ordinary');

is(ids(scalar receive($node, 's', start => $lsn{2}, earlier => 'rewind')),
	'2 3 4 5', 'a rewind reaches into the archive');

seek_to($lsn{1});
my $get = "SELECT data FROM pg_logical_slot_get_changes('s'";
is(ids(sql($node, "$get, '$lsn{2}', NULL)")), '1', 'a get stops at upto_lsn');
is(ids(sql($node, "$get, NULL, NULL)")), '2 3 4 5', 'the next goes on');
ok(!is_archive_backed($node, 's'), '... and leaves an ordinary slot');

seek_to($lsn{2});
mark($node);
my $state = sql($node, "SELECT slotctl.export_slots('{s}')");
for my $call ("restore_slot('s')", "import_slots('$state')")
{
	sql($node, "SELECT pg_drop_replication_slot('s'); SELECT slotctl.$call");
	is(ids(peek($node, 's')),
		'2 3 4 5', ($call =~ s/\(.*//sr) . ' reaches there too');
}

# A transaction is prepared on each side of the position.
sql($node, "BEGIN; CREATE TABLE u (a int);
	INSERT INTO u VALUES (1); PREPARE TRANSACTION 'before'");
my $between = mark($node);
sql($node, "BEGIN; CREATE TABLE v (b int); INSERT INTO v VALUES (2);
	PREPARE TRANSACTION 'after'");
sql($node, "COMMIT PREPARED 'before'");
push_to_archive($node);
sql($node, "COMMIT PREPARED 'after'");
sql($node,
	"SELECT slotctl.create_slot('two', 'test_decoding', '$between', two_phase => true)"
);
is( join(' ',
		is_archive_backed($node, 'two'),
		receive($node, 'two') =~ /(\w\[integer\]:\d|^\w+ \w+ '\w+')/gm),
	"1 b[integer]:2 PREPARE TRANSACTION 'after' a[integer]:1 PREPARE TRANSACTION 'before' "
	  . "COMMIT PREPARED 'before' COMMIT PREPARED 'after'",
	'a two-phase slot gets both whole');
sql($node, "SELECT pg_drop_replication_slot('two')");

SKIP:
{
	skip 'synchronized_standby_slots is there from 17 on', 2 if major() < 17;
	my $advance =
	  "SELECT pg_replication_slot_advance('standby', pg_current_wal_lsn())";

	sql($node,
		"SELECT pg_create_physical_replication_slot('standby', true); $advance"
	);
	set_config($node, synchronized_standby_slots => 'standby');
	sql($node, 'INSERT INTO u VALUES (3); SELECT pg_switch_wal()');
	my $end = mark($node);
	sql($node,
		"SELECT slotctl.create_slot('f', 'test_decoding', '$lsn{3}', failover => true)"
	);
	my $output = '';
	my $consumer =
	  IPC::Run::start(receive_command($node, 'f', end => $end), '>',
		\$output);
	wait_until($node,
		"SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SlotctlArchiveStream'"
	);
	await('the rows before that arrive',
		sub { $consumer->pump_nb; $output =~ /b\[integer\]:2/ });
	unlike($output, qr/a\[integer\]:3/,
		'a failover slot waits for synchronized_standby_slots');

	# The walsender waits for all flushed WAL, and a mark can add to that.
	await(
		'the consumer has ended',
		sub {
			sql($node, $advance);
			$consumer->pump_nb;
			not $consumer->pumpable;
		});
	$consumer->finish;
	like($output, qr/a\[integer\]:3/, '... and then goes on');
	wait_until_inactive($node, 'f');
	set_config($node, synchronized_standby_slots => 'DEFAULT');
	sql($node, "SELECT pg_drop_replication_slot('$_')") for qw(f standby);
}

# A hole in the archive.
seek_to($lsn{1});
my $segment = segment_of($node, $lsn{2});
my $file = $node->archive_dir . "/$segment";
move($file, "$file.away") or die $!;
my ($stream, $messages) = receive($node, 's');
like($messages, qr/ERROR: .*$segment/s, 'a missing segment is an error');
unlike(ids($stream), qr/[2-5]/, '... and nothing after it is sent');
fails_with($node, "$get, NULL, NULL)", '\w+', qr/$segment/, 'also in SQL');

move("$file.away", $file) or die $!;
like(
	ids(scalar receive($node, 's')),
	qr/^(1 )?2 3 4 5$/,
	'once it is back, the consumer has lost nothing');

# Without the library, every reader fails.
seek_to($lsn{1});
my $confirmed =
  "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 's'";
restart_with($node, "shared_preload_libraries = ''");
($stream, $messages) = receive($node, 's');
like(
	$stream . $messages,
	qr/\Apg_recvlogical.*ERROR: .*invalid record offset/,
	'without the library, streaming fails');
fails_with($node, $_, 'XX000', qr/invalid record offset/, "so does $_")
  for "$get, NULL, NULL)",
  "SELECT pg_replication_slot_advance('s', pg_current_wal_lsn())";
is(sql($node, $confirmed), $lsn{1}, 'the slot has not moved');

restart_with($node, "shared_preload_libraries = 'pg_slotctl'");
is(ids(scalar receive($node, 's')),
	'1 2 3 4 5', 'with it, all is there again');

# The window no longer covers the slot.
seek_to($lsn{1});
sql($node, 'SELECT slotctl.disable_history()');
($stream, $messages) = receive($node, 's');
like(
	$stream . $messages,
	qr/\Apg_recvlogical.*ERROR: /,
	'without history it cannot be read');
fails_with(
	$node, "SELECT slotctl.create_slot('n', 'test_decoding', '$lsn{1}')",
	'55000',
	qr/only within the window/,
	'nor can one be made');

done_testing();
