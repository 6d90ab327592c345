# What the failover tests share.  Every pair has a table t (id int) and a
# test_decoding slot "cdc" that its standby has synced.
package SlotCtl::Failover;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use SlotCtl::Stream qw(receive);
use SlotCtl::Test;

## no critic (ProhibitAutomaticExportation)
our @EXPORT = qw(
  start_pair make_slot insert consume position_of catch_up wait_for_sync
  wait_for_reason stream fail_over follow export_slots import_slots
);

# Returns a primary and its standby.  Options: conf, and standby_conf.
sub start_pair
{
	my ($name, %opt) = @_;
	my $primary = start_node("${name}_a",
		conf => "wal_keep_size = 8MB\n" . ($opt{conf} // ''));

	sql($primary,
		"CREATE TABLE t (id int PRIMARY KEY);
		 SELECT pg_create_physical_replication_slot('b')");
	my $standby =
	  start_standby("${name}_b", $primary, conf => $opt{standby_conf});
	sql($primary, "SELECT pg_drop_replication_slot('b')")
	  unless ($opt{standby_conf} // '') =~ /primary_slot_name/;
	make_slot($primary, 'cdc');
	wait_for_sync($primary, $standby, 'cdc');
	return ($primary, $standby);
}

# Further arguments go to pg_create_logical_replication_slot as they are.
sub make_slot
{
	my ($node, $name, @more) = @_;

	return sql($node,
			'SELECT lsn FROM pg_create_logical_replication_slot('
		  . join(', ', "'$name'", "'test_decoding'", @more)
		  . ')');
}

# Commits one transaction for each id.
sub insert
{
	my ($node, @ids) = @_;

	return sql($node, join '', map { "INSERT INTO t VALUES ($_);" } @ids);
}

sub consume
{
	my ($node, $slot) = @_;

	return ids(
		sql($node,
			"SELECT data FROM pg_logical_slot_get_changes('$slot', NULL, NULL)"
		));
}

sub position_of
{
	my ($node, $slot) = @_;

	return sql($node,
		"SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '$slot'"
	);
}

sub catch_up
{
	my ($primary, $standby) = @_;
	my $lsn = sql($primary, 'SELECT pg_current_wal_flush_lsn()');

	return wait_until($standby, "SELECT pg_last_wal_replay_lsn() >= '$lsn'");
}

# Waits until the synced slot is ready and stands where the primary's does.
sub wait_for_sync
{
	my ($primary, $standby, $slot) = @_;

	return wait_until(
		$standby,
		"SELECT confirmed_flush_lsn, CASE WHEN NOT failover_ready THEN reason END
		 FROM slotctl.slots WHERE slot_name = '$slot'",
		is => position_of($primary, $slot) . '|');
}

# One test: the slot comes to be not ready, for a reason that matches.
sub wait_for_reason
{
	my ($node, $slot, $pattern, $name) = @_;

	wait_until(
		$node,
		"SELECT CASE WHEN NOT failover_ready AND reason ~ \$p\$$pattern\$p\$
					 THEN 't' ELSE reason END
		 FROM slotctl.slots WHERE slot_name = '$slot'");
	return Test::More::pass($name);
}

# Reads a slot up to now as receive() does.  Returns the ids, and the messages.
sub stream
{
	my ($output, $messages) = receive(@_);

	return (ids($output), $messages);
}

# Crashes the primary once the standby has all its WAL, and promotes.
sub fail_over
{
	my ($primary, $standby) = @_;

	catch_up($primary, $standby);
	$primary->stop('immediate');
	$standby->promote;
	return;
}

# Starts a stopped node as a standby of another.
sub follow
{
	my ($node, $upstream) = @_;

	$node->append_conf('postgresql.conf', 'port = ' . $node->port);
	$node->enable_streaming($upstream);
	$node->start;
	return;
}

sub export_slots { return sql(shift, 'SELECT slotctl.export_slots()') }

# Returns lines of slot_name|action|lsn|detail.
sub import_slots
{
	my ($node, $state, $on_diverged) = @_;

	return sql($node,
			"SELECT * FROM slotctl.import_slots('$state', '"
		  . ($on_diverged // 'refuse')
		  . "') ORDER BY 1");
}

1;
