# Lowering wal_level on a primary and its standby, as docs/operations.md describes it.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Docs qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my ($disable, $logical_slots) =
  doc_sql('docs/operations.md', 'Lowering wal_level');
my $primary = start_node('primary', conf => 'wal_keep_size = 64MB');
my $standby = start_standby('standby', $primary);

sub starts_at
{
	my ($node, $level) = @_;

	$node->stop;
	$node->append_conf('postgresql.conf', "wal_level = $level");
	return $node->start(fail_ok => 1);
}

ok(!starts_at($primary, 'replica'),
	'a keeper stops the server from starting');
ok( $primary->log_contains(
		qr/logical replication slot "pg_slotctl_keeper_\d+" exists/),
	'with the message that the page quotes');
starts_at($primary, 'logical');

sql($primary,
	"CREATE TABLE t (id int); SELECT slotctl.mark();
	 SELECT pg_create_logical_replication_slot('consumer', 'test_decoding')");
wait_until($standby, 'SELECT failover_ready FROM slotctl.slots');

sql($primary, $disable);
is(sql($primary, $logical_slots),
	'consumer|postgres', 'disable_history() drops the keeper');
wait_until($standby, $logical_slots, is => '');
sql($primary, "SELECT pg_drop_replication_slot('consumer')");
ok(starts_at($_, 'replica'), $_->name . ' starts with the lower level')
  for $primary, $standby;

my $start = now_lsn($primary);
sql($primary, 'INSERT INTO t VALUES (1); SELECT slotctl.enable_history()');
like(sql($primary, 'SELECT state, detail FROM slotctl.history'),
	qr/^off\|wal_level/, 'history cannot be enabled meanwhile');

starts_at($_, 'logical') for $standby, $primary;
wait_for_history($_) for $primary, $standby;
fails_with(
	$primary,
	"SELECT slotctl.create_slot('s', 'test_decoding', '$start')",
	'55000',
	qr/wal_level/,
	'back at logical, the WAL in between is refused');

done_testing();
