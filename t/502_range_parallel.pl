# Several decoders give what one gives, wait for a reader that stalls, and take
# their settings from the caller.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Process qw(has_proc kilobytes suspend resume);
use SlotCtl::Test;
use SlotCtl::Workload;
use Test::More;

seed();

# With marks this close, even a short range is shared out.
my $node = start_node(
	'main', conf => 'slotctl.mark_distance = 64kB
slotctl.max_parallel_decoders = 3
max_replication_slots = 8
max_worker_processes = 8
logical_decoding_work_mem = 64kB
jit = off');
my $reader = session($node);
my $admin = session($node);
my $decoders = "pg_stat_activity WHERE backend_type = 'pg_slotctl decoder'";

sub same_rows
{
	my ($query, $pattern, $name) = @_;
	my ($one, @several) =
	  map { $reader->query("SET slotctl.max_parallel_decoders = $_; $query") }
	  1 .. 3;

	like($one, $pattern, "$name: one decoder has work to do");
	ok($several[0] eq $one, "$name: two give the same");
	ok($several[1] eq $one, "$name: three give the same");
	return;
}

my $workload = SlotCtl::Workload->new($node);
my $start = ($workload->run(40))[-1];
for my $n (1 .. 4)
{
	$workload->run(70);
	$admin->query("SELECT pg_logical_emit_message(false, 'now', '$n')");
}
$workload->finish;
my $end = mark($node);
my %done = $workload->done;
ok($done{$_}, "the workload has a $_")
  for 'commit prepared', 'rollback to savepoint', 'add column';

same_rows(
	"SELECT * FROM slotctl.decode('$start', '$end')",
	qr/transactional: 0.*INSERT/s,
	'decode');
same_rows("SELECT * FROM slotctl.changes('$start', '$end')",
	qr/\|ddl\|.*\|update\|/s, 'changes');
same_rows(
	"SELECT * FROM slotctl.change_log
	 WHERE commit_lsn >= '$start' AND commit_lsn < '$end' AND table_name IN ('w1', 'w2')",
	qr/\|insert\|/, 'change_log');

# The same kinds of transaction, with nothing that would stop an undo.
$admin->query('CREATE TABLE t (id int PRIMARY KEY, n int, pad text)');
$start = mark($node);
$admin->query(
	join '',
	map {
		"BEGIN; INSERT INTO t VALUES ($_, 0, repeat('x', 500));
		 SAVEPOINT a; UPDATE t SET n = n + 1 WHERE id > $_ - 3;
		 SAVEPOINT b; DELETE FROM t WHERE id = $_ - 5;"
		  . ($_ % 3  ? '' : 'ROLLBACK TO b;')
		  . ($_ % 20 ? '' : "ALTER TABLE t ADD c$_ int DEFAULT $_;")
		  . (
			$_ % 4
			? 'COMMIT;'
			: "PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';")
	} 1 .. 50);
$end = mark($node);
same_rows(
	"SELECT * FROM slotctl.undo('$start', '$end')",
	qr/INSERT INTO.*UPDATE ONLY.*DELETE FROM/s,
	'undo');

# Little WAL that makes 120MB of rows, far more than the queues hold.
$admin->query('CREATE TABLE wide (id int, pad text)');
$start = mark($node);
$admin->query(
	"INSERT INTO wide SELECT g, repeat('x', 100000) FROM generate_series(1, 20) g;"
	  x 60);
$end = mark($node);

# Reads one row, and returns the decoders once each waits for room in its queue.
sub stall
{
	my ($session) = @_;

	$session->query(
		"BEGIN; DECLARE c NO SCROLL CURSOR FOR
		 SELECT redo_sql FROM slotctl.changes('$start', '$end'); MOVE 1 IN c");
	wait_until($node,
		"SELECT bool_and(coalesce(wait_event_type, '') = 'Extension') FROM $decoders"
	);
	return split /\n/, $admin->query("SELECT pid FROM $decoders");
}

sub reads_the_rest
{
	my ($name) = @_;

	return is($reader->query("MOVE ALL IN c;\n\\echo :ROW_COUNT\nCOMMIT"),
		1199, $name);
}

my @pids = stall($reader);
is(scalar @pids, 3, 'three decoders each fill a queue, and then wait');
SKIP:
{
	skip 'needs /proc', 3 unless has_proc();
	cmp_ok(kilobytes($_), '<', 20 * 1024, 'holding little memory') for @pids;
}
reads_the_rest('they go on when the reader does');

# With the caller stopped, decoders that have proven the range wait for their
# shares.  The lock keeps them from getting there before it is stopped.
$admin->query('BEGIN; LOCK pg_extension');
my $caller = $reader->pid;
$reader->start("SELECT count(*) FROM slotctl.decode('$start', '$end')");
wait_until($node,
	"SELECT count(*) = 3 FROM $decoders AND wait_event_type = 'Lock'");
suspend($caller);
$admin->query('COMMIT');
wait_until($node,
	"SELECT count(*) = 3 FROM $decoders AND wait_event_type = 'Extension'");
$admin->query("SELECT pg_terminate_backend(pid) FROM $decoders");
wait_until($node, "SELECT count(*) = 0 FROM $decoders");
resume($caller);
like(($reader->finish)[1],
	qr/57P01/, 'ending decoders before they start is an error, not a crash');

# A decoder takes its settings from the caller, not from the role's defaults.
$admin->query(
	"CREATE ROLE latin LOGIN SUPERUSER; ALTER ROLE latin SET client_encoding = 'LATIN1'"
);
fails_with(
	$node,
	"SET client_encoding = 'UTF8';
	 SELECT * FROM slotctl.decode('$start', '$end', 'test_decoding', 'caf\xc3\xa9', '1')",
	'22023',
	qr/caf\xc3\xa9/,
	"a decoder's error is converted once",
	user => 'latin');

my $plugins = PostgreSQL::Test::Utils::tempdir;
my ($pkglibdir) = run_command([ 'pg_config', '--pkglibdir' ]);
symlink $_, s/.*test_decoding/$plugins\/elsewhere/r
  for glob "$pkglibdir/test_decoding.*";
like(
	sql($node,
		"SET dynamic_library_path = '$plugins:\$libdir';
		 SELECT set_config(name, 'elsewhere', false)
		 FROM pg_settings WHERE name = 'output_plugin_libraries';
		 SELECT (slotctl.decode('$start', '$end', 'elsewhere')).data LIMIT 1"),
	qr/^BEGIN/m,
	'and it finds the plugins that the caller does');

is( sql($node,
		"BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY, DEFERRABLE;
		 SET LOCAL ROLE latin;
		 SELECT count(*) FROM slotctl.changes('$start', '$end')"),
	1200,
	"the caller's role and kind of transaction do not trouble a decoder");

$reader->query("SET application_name = 'any setting'");
stall($reader);
is($admin->query("SELECT DISTINCT application_name FROM $decoders"),
	'any setting', 'every setting reaches the decoders');
reads_the_rest('which give every row');

done_testing();
