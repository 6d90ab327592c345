# Our own slots never stop a server from starting with a lower wal_level or
# fewer replication slots.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $primary = start_node('primary', conf => 'wal_keep_size = 64MB');
my $standby = start_standby('standby', $primary);
my $slots =
  "SELECT string_agg(coalesce(plugin, 'physical'), ' ' ORDER BY plugin) FROM pg_replication_slots";

sub starts_with
{
	my ($node, $setting) = @_;

	$node->stop('fast', fail_ok => 1);
	$node->append_conf('postgresql.conf', $setting);
	return $node->start(fail_ok => 1);
}

sql($primary,
	"CREATE TABLE t (id int); SELECT slotctl.mark();
	 SELECT pg_create_physical_replication_slot('backup');
	 SELECT pg_create_logical_replication_slot('consumer', 'test_decoding')");
wait_until($standby, 'SELECT failover_ready FROM slotctl.slots');
my $oldest = sql($primary, 'SELECT oldest_lsn FROM slotctl.history');

ok( !starts_with($primary, 'wal_level = replica'),
	"a user's logical slot stops the server");
starts_with($primary, 'wal_level = logical');
is(sql($primary, 'SELECT oldest_lsn FROM slotctl.history'),
	$oldest, 'and history is not given up in vain');

ok( starts_with($standby, 'wal_level = replica'),
	'a standby starts with the lower level');
is(sql($standby, $slots), '', 'without its keeper and its synced slot');

ok( starts_with($primary, 'max_replication_slots = 2'),
	'a server starts with no room for the keeper');
is( sql($primary, $slots),
	'test_decoding physical',
	"and keeps the user's slots");
sql($primary, "SELECT pg_drop_replication_slot('consumer')");
wait_for_history($primary);

ok( starts_with($primary, 'wal_level = replica'),
	'a primary starts with the lower level');
ok($primary->log_contains(qr/removed its replication slot.*\n.*wal_level/),
	'and logs what it has removed');

my $start = now_lsn($primary);
sql($primary, 'INSERT INTO t VALUES (1); SELECT slotctl.enable_history()');
like(sql($primary, 'SELECT state, detail FROM slotctl.history'),
	qr/^off\|wal_level/, 'history cannot be enabled meanwhile');

starts_with($_, "wal_level = logical\nmax_replication_slots = 5")
  for $standby, $primary;
wait_for_history($_) for $primary, $standby;
fails_with(
	$primary,
	"SELECT slotctl.create_slot('s', 'test_decoding', '$start')",
	'55000',
	qr/wal_level/,
	'back at logical, the WAL in between is refused');

like(
	sql($primary, 'SELECT limited_by, detail FROM slotctl.history'),
	qr/^unreadable\|.*wal_level below logical/,
	'and the view says why history began anew');

done_testing();
