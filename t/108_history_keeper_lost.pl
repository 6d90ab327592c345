# When the keeper is dropped, advanced or invalidated from outside, the window
# starts again and older positions are refused.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 1h');
my $keeper = "FROM pg_replication_slots WHERE plugin = 'pg_slotctl'";

my %mishaps = (
	dropped => sub {
		sql($node, "SELECT pg_drop_replication_slot(slot_name) $keeper");
	},
	advanced => sub {
		sql($node,
			"CHECKPOINT;
			 SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) $keeper;"
			  x 3);
	},
	invalidated => sub {
		set_config($node, max_slot_wal_keep_size => 0);
		switch_wal($node, 3);
		is(sql($node, "SELECT wal_status $keeper"),
			'lost', 'the server invalidates the keeper');
		set_config($node, max_slot_wal_keep_size => 'DEFAULT');
	});

for my $mishap (sort keys %mishaps)
{
	sql($node, 'CREATE TABLE t (a int)');
	my $start = mark($node);
	sql($node, 'INSERT INTO t VALUES (1); ALTER TABLE t RENAME a TO b');

	my $launcher = suspend_launcher($node);
	$mishaps{$mishap}->();
	sql($node, 'ALTER TABLE t RENAME b TO c; VACUUM pg_attribute');

	my $create = "SELECT slotctl.create_slot('s', 'test_decoding', '$start')";
	fails_with($node, $create, '55000', qr/HINT/,
		"keeper $mishap: an older position is refused at once");
	is( sql($node,
			"SELECT state = 'ready' AND oldest_lsn <= '$start' FROM slotctl.history"
		),
		'f',
		'and is not shown as usable');

	resume($launcher);
	mark($node);
	wait_for_history($node);
	fails_with($node, $create, '55000', qr/HINT/,
		'a new keeper does not vouch for it');
	is(slot_names($node), '', 'no slot is left');

	is( sql($node,
			"INSERT INTO t VALUES (2); DROP TABLE t; VACUUM pg_attribute;
			 SELECT data FROM slotctl.history, slotctl.decode(oldest_lsn)
			 WHERE data LIKE 'table%'"),
		'table public.t: INSERT: c[integer]:2',
		'the new window works');
}

done_testing();
