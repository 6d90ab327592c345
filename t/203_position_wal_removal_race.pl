# Slots are made at the oldest position while checkpoints remove WAL, with
# crashes between.  Each call fails cleanly or gives a slot that can be read.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node(
	'main', conf => '
	min_wal_size = 2MB
	max_wal_size = 2MB
	log_statement = none
	slotctl.mark_interval = 100ms
	slotctl.history_max_size = 4MB');

sql($node, 'CREATE TABLE t (id serial, lsn pg_lsn)');

# Says what is wrong with slot s, if anything.  It must have every row written
# after its position, and may have one more whose commit came after it.
sub fault_in_slot
{
	my ($session, $position) = @_;
	my ($missing, $messages) = $session->attempt(
		"SELECT id FROM t WHERE lsn >= '$position'
		 EXCEPT
		 SELECT substring(data FROM 'id.integer.:(\\d+)')::int
		 FROM pg_logical_slot_get_changes('s', NULL, NULL);
		 SELECT FROM pg_drop_replication_slot('s')");

	return "$missing$messages" eq '' ? () : "$position: $missing $messages";
}

sub race
{
	my ($name, $oldest) = @_;
	my ($made, @faults) = (0);

	for (1 .. 2)
	{
		my ($churn, $session) = (session($node), session($node));
		my $position;

		for (1 .. 12)
		{
			push @faults, fault_in_slot($session, $position) if $position;
			$churn->start(
				'INSERT INTO t (lsn) VALUES (pg_current_wal_insert_lsn());
				 SELECT pg_switch_wal(); CHECKPOINT;' x 2);
			($position, my $messages) = $session->attempt(
				"SELECT FROM pg_sleep(@{[ rand 0.01 ]});
				 SELECT s.lsn FROM ($oldest) o (lsn),
					slotctl.create_slot('s', 'test_decoding', o.lsn) s
				 WHERE o.lsn IS NOT NULL");
			$churn->finish;
			$made++ if $position;
			push @faults, $messages if $messages !~ /^$|ERROR:  55000/;
			push @faults, 'a refusal left a slot'
			  if not $position and slot_names($node);
		}

		crash($node);
		push @faults, fault_in_slot(session($node), $position) if $position;
	}
	note "$made of 24 slots were made";
	cmp_ok($made, '>', 0, "$name: some slots are made");
	return is_deeply(\@faults, [], "$name: each is whole, or refused");
}

race('with history', 'SELECT oldest_lsn FROM slotctl.history');

# Now nothing holds the WAL but the new slot itself.
sql($node, 'SELECT slotctl.disable_history()');
set_config($node, wal_keep_size => "'2MB'");
race(
	'without history',
	'SELECT lsn FROM t ORDER BY id DESC OFFSET (SELECT max(id) / 2 % 3 FROM t) LIMIT 1'
);

done_testing();
