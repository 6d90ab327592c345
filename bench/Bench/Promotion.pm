# How long a consumer waits for its slot after a promotion, among many others.
package Bench::Promotion;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server;
use File::Path        qw(remove_tree);
use SlotCtl::Failover qw(catch_up);
use SlotCtl::Session;
use SlotCtl::Test qw(start_standby wait_until);

# Every database keeps history and has two slots.  Returns a standby that has
# synced them all.
sub fill
{
	my ($server, @databases) = @_;

	$server->query("CREATE DATABASE $_") for @databases;
	my $standby = start_standby('promoted', $server->node);

	for my $name (@databases)
	{
		$server->session($name)->query(
			"CREATE EXTENSION pg_slotctl; CREATE TABLE t (id int); SELECT slotctl.mark();
			 SELECT pg_create_logical_replication_slot('${name}_' || g, 'test_decoding')
			 FROM generate_series(1, 2) g;
			 INSERT INTO t VALUES (1); SELECT slotctl.mark()");
	}
	catch_up($server->node, $standby);
	wait_until(
		$standby,
		"SELECT count(restart_lsn) FROM pg_replication_slots WHERE database <> 'postgres'",
		is => 3 * @databases);
	return $standby;
}

# The consumer is in the last database, and reads as soon as recovery has ended.
sub first_read
{
	my @databases = map { "d$_" } 1 .. scaled(100);
	my $count = @databases;
	my $server = Bench::Server->new('promotion',
		'max_replication_slots = ' . (3 * $count + 10));
	my $standby = fill($server, @databases);
	my $consumer = SlotCtl::Session->new($standby, db => $databases[-1]);

	$server->remove;
	$consumer->query(
		'SELECT pg_promote(wait => false);
		 DO $$ BEGIN WHILE pg_is_in_recovery() LOOP PERFORM pg_sleep(0.001); END LOOP; END $$'
	);
	my $run = timed(
		$consumer,
		"SELECT count(*) FROM pg_logical_slot_peek_changes('d${count}_2', NULL, NULL)
		 WHERE data LIKE 'table%'");

	same($run->{answer}, 1);
	report(
		work =>
		  "first read after promotion, $count databases, @{[ 2 * $count ]} slots",
		ours => duration([ $run->{seconds} ]),
		target => '< 1 s',
		met => $run->{seconds} < 1);
	$standby->stop('immediate');
	remove_tree($standby->basedir);
	return;
}

1;
