# lsn_at and time_at agree with pg_waldump and with point-in-time recovery,
# although commit times are out of order in WAL.
use strict;
use warnings FATAL => 'all';

use List::Util qw(first);
use PostgreSQL::Test::Cluster;
use SlotCtl::Test;
use SlotCtl::Wal qw(commits lsn_number lsn_text);
use Test::More;

seed();
my $node = start_node(
	'main', conf => '
	log_statement = none
	timezone = UTC
	slotctl.mark_interval = 100ms
	slotctl.mark_distance = 64kB');

sql($node,
	"CREATE TABLE t (xid xid DEFAULT pg_current_xact_id()::xid);
	 SELECT pg_replication_origin_create('elsewhere')");
sql($node, 'CREATE DATABASE other');
$node->backup('base');
my $start = now_lsn($node);

sub commit_concurrently
{
	my @sessions =
	  ((map { session($node) } 1 .. 5), session($node, db => 'other'));

	$_->start('INSERT INTO t DEFAULT VALUES;' x 150) for @sessions[ 0 .. 4 ];
	$sessions[5]->start(
		"SELECT pg_logical_emit_message(true, 'p', 'x'), pg_sleep(0.002);" x
		  50);
	$_->finish for @sessions;
	return;
}

commit_concurrently();
sql($node, <<'SQL');
SELECT pg_replication_origin_session_setup('elsewhere');
BEGIN;
SELECT pg_replication_origin_xact_setup('0/1', '2001-01-01');
INSERT INTO t DEFAULT VALUES;
COMMIT;
SQL
sql($node,
	"BEGIN; INSERT INTO t DEFAULT VALUES; PREPARE TRANSACTION 'g';
	 BEGIN; INSERT INTO t DEFAULT VALUES; ROLLBACK;
	 COMMIT PREPARED 'g'");

# A stretch without the worker.
for my $library ('', 'pg_slotctl')
{
	restart_with($node, "shared_preload_libraries = '$library'");
	commit_concurrently();
}

my @commits = commits($node, $start);
cmp_ok(scalar @commits, '>', 2400, 'pg_waldump finds the commits');
my @inverted =
  grep { $commits[$_]{time} lt $commits[ $_ - 1 ]{time} } 1 .. $#commits;
note scalar(@inverted) . ' commits are earlier than the one before them';

my @sample = grep { defined } @inverted[ 0 .. 49 ], 799 .. 803,
  map { int rand $#commits } 1 .. 150;
my $session = session($node);
my (@got, @expected);

# A commit with no later one has nothing to compare with.
for my $commit (grep { $_->{time} lt $commits[-1]{time} } @commits[@sample])
{
	my ($time, $lsn) = ($commit->{time}, lsn_text($commit->{lsn}));

	push @got, $session->query(
		"SELECT slotctl.lsn_at('$time'),
			slotctl.lsn_at(timestamptz '$time' + '1 us'),
			slotctl.time_at('$lsn') = '$time',
			slotctl.lsn_at('$time', exact => false) <= slotctl.lsn_at('$time')"
	);
	push @expected, join '|',
	  lsn_text((first { $_->{time} ge $time } @commits)->{lsn}),
	  lsn_text((first { $_->{time} gt $time } @commits)->{lsn}), 't', 't';
}
is_deeply(\@got, \@expected,
	'both functions agree with a scan of every commit');

my $target = $commits[ $inverted[0] // 400 ]{time};
my $cut = lsn_number(sql($node, "SELECT slotctl.lsn_at('$target')"));
my %kept = map { $_->{xid} => 1 } grep { $_->{lsn} < $cut } @commits;
my $xids = 'SELECT xid FROM t ORDER BY xid::text';
my @expected_xids = grep { $kept{$_} } split /\n/, sql($node, $xids);
$node->stop;

my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($node, 'base');
$restored->append_conf(
	'postgresql.conf', "
	restore_command = 'cp \"@{[ $node->data_dir ]}/pg_wal/%f\" \"%p\"'
	recovery_target_time = '@{[ $target =~ s/ UTC/+00/r ]}'
	recovery_target_inclusive = off
	recovery_target_action = promote");
$restored->set_recovery_mode;
$restored->start;
wait_until($restored, 'SELECT NOT pg_is_in_recovery()');
is_deeply([ split /\n/, sql($restored, $xids) ],
	\@expected_xids,
	'recovery to a time keeps the commits before its lsn_at');

done_testing();
