# consistent_point gives the LSN that the server logs when it makes a slot.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use SlotCtl::Wal qw(remove_snapshot_files);
use Test::More;

# Newer servers log the point only at DEBUG1.
my $node = start_node('main', conf => 'log_min_messages = debug1');
my $creator = session($node);
my @writers = map { session($node) } 1 .. 2;
my $begin = 'BEGIN; SELECT pg_current_xact_id()';

# Making a slot waits for the transactions that are open.  Handing over between
# two writers keeps one open through that many of its phases.
for my $handovers (0 .. 3)
{
	my $log_start = -s $node->logfile;

	remove_snapshot_files($node);
	$writers[0]->query($begin) if $handovers;
	$creator->start(
		"SELECT pg_create_logical_replication_slot('s', 'test_decoding')");

	for my $turn (1 .. $handovers)
	{
		my ($old, $new) = @writers[ 1 - $turn % 2, $turn % 2 ];

		wait_until(
			$node,
			"SELECT @{[ $old->pid ]} = ANY (pg_blocking_pids(@{[ $creator->pid ]}))
				OR EXISTS (SELECT FROM pg_replication_slots
						   WHERE slot_name = 's' AND confirmed_flush_lsn IS NOT NULL)"
		);
		is( sql($node,
				"SELECT slotctl.consistent_point(restart_lsn) IS NULL
				 FROM pg_replication_slots WHERE slot_name = 's'"),
			't',
			'NULL while the point is not reached') if $turn == 1;
		$new->query($begin) if $turn < $handovers;
		$old->query('COMMIT');
	}
	$creator->finish;

	my ($logged) = slurp_file($node->logfile, $log_start) =~
	  /\[@{[ $creator->pid ]}\].* found consistent point at (\S+)/;
	is( sql($node,
			"SELECT slotctl.consistent_point(restart_lsn)
			 FROM pg_replication_slots WHERE slot_name = 's'"),
		$logged,
		"with $handovers transactions in the way");
	sql($node, "SELECT pg_drop_replication_slot('s')");
}

done_testing();
