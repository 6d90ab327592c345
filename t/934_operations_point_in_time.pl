# History and slots after recovery from an archive to a past time.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use SlotCtl::Docs qw(doc_blocks);
use SlotCtl::Test;
use Test::More;

my $node = init_node('main');
$node->enable_archiving;
$node->start;
sql($node, 'CREATE EXTENSION pg_slotctl; CREATE TABLE t (id int)');
wait_for_history($node);
$node->backup('base');

sql($node,
	"SELECT slotctl.mark();
	 SELECT pg_create_logical_replication_slot('consumer', 'test_decoding');
	 INSERT INTO t VALUES (1);
	 SELECT slotctl.mark()");
my $target = sql($node, 'SELECT now()');
sql($node, 'INSERT INTO t VALUES (2); SELECT slotctl.mark()');
my $lost_time = sql($node, 'SELECT now()');
my $cut = sql($node, "SELECT slotctl.lsn_at('$target')");
my $last = sql($node, 'SELECT pg_walfile_name(pg_switch_wal())');
wait_until($node,
	"SELECT last_archived_wal >= '$last' FROM pg_stat_archiver");
$node->stop;

# Pauses at the target for as long as the worker needs, and then promotes.
sub recover
{
	my ($name, $conf) = @_;
	my $restored = PostgreSQL::Test::Cluster->new($name);

	$restored->init_from_backup(
		$node, 'base',
		has_restoring => 1,
		standby => 0);
	$restored->append_conf('postgresql.conf', <<"CONF");
archive_mode = off
recovery_target_time = '$target'
recovery_target_inclusive = off
$conf
CONF
	$restored->start;
	wait_until($restored,
		"SELECT pg_get_wal_replay_pause_state() = 'paused'");
	wait_until($restored,
		"SELECT bool_and(failover_ready OR reason ~ 'synchronize_slot_names') FROM slotctl.slots"
	);
	$restored->promote;
	wait_for_history($restored);
	return $restored;
}

my $successor = recover('successor', '');
is(sql($successor, 'TABLE t'), 1, 'recovery stops at the target');
is( sql($successor,
		"SELECT count(*) FROM slotctl.txn_lsn_time WHERE timeline = 1 AND create_lsn >= '$cut'"
	),
	0,
	'no mark from after it is left');

sql($successor, 'INSERT INTO t VALUES (3)');
my $third = 'table public.t: INSERT: id[integer]:3';
is( peek($successor, 'consumer'),
	"table public.t: INSERT: id[integer]:1\n$third",
	"the primary's slot is there, with no gap and no lost commit");
sql($successor,
	"SELECT slotctl.create_slot('s', 'test_decoding', '$lost_time')");
is(peek($successor, 's'),
	$third,
	'a time on the abandoned timeline means the next commit on this one');
$successor->stop;

my $clone = recover('clone',
	doc_blocks('docs/operations.md', 'Point-in-time recovery', 'conf'));
is(slot_names($clone), '', 'a clone can be kept from copying slots');

done_testing();
