# Slot events reach a standby, and restore_slot works there after its promotion.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $old = start_node('old', conf => "slotctl.synchronize_slot_names = ''");
my $new = start_standby('new', $old);

wait_for_history($new);
sql($old,
	"CREATE TABLE t (id int); CREATE ROLE alice REPLICATION;
	 SELECT pg_create_logical_replication_slot(name, 'test_decoding')
	 FROM unnest('{dropped,left_behind,remade}'::text[]) name;
	 INSERT INTO t VALUES (1);
	 SET ROLE alice; SELECT pg_drop_replication_slot('dropped')");
mark($old);
sql($old, 'DROP ROLE alice; INSERT INTO t VALUES (2)');
$old->wait_for_catchup($new, 'replay', now_lsn($old));

my $drops =
  "SELECT slot_name, role FROM slotctl.slot_events WHERE event = 'dropped'";
is(sql($new, $drops), 'dropped|alice', 'a standby knows who dropped a slot');
fails_with(
	$new, "SELECT slotctl.restore_slot('dropped')",
	'55000',
	qr/on a standby/,
	'but cannot restore it');

# One consumer makes a new slot the moment that the server lets it.
$old->stop('immediate');
sql($new, <<'SQL');
DO $$ BEGIN
	PERFORM pg_promote(false);
	WHILE pg_is_in_recovery() LOOP PERFORM pg_sleep(0.001); END LOOP;
	PERFORM pg_create_logical_replication_slot('remade', 'test_decoding');
END $$
SQL
mark($new);
is( sql($new, "$drops ORDER BY 1"),
	"dropped|alice\nleft_behind|\nremade|",
	'a slot that the failover lost counts as dropped');
for my $slot (qw(dropped left_behind remade))
{
	sql($new, "SELECT slotctl.restore_slot('$slot')");
	is(ids(peek($new, $slot)), '1 2', "slot $slot comes back");
}

my ($switchpoint) =
  PostgreSQL::Test::Utils::slurp_file(
	$new->data_dir . '/pg_wal/00000002.history') =~ /\t(\S+)\t/;
is(sql($new, 'TABLE slotctl.timelines'),
	"1|0/0\n2|$switchpoint", 'timelines has the switchpoint');

my (undef, $messages) = PostgreSQL::Test::Utils::run_command(
	[
		'pg_recvlogical', '-d',
		$new->connstr('postgres'),
		qw(-S dropped --start --no-loop -f - -I),
		now_lsn($new), '-E', now_lsn($new)
	]);
like($messages, qr/diverged/, "a restored slot's consumer is still checked");
is( sql($new,
		"SELECT to_lsn FROM slotctl.slot_events WHERE event = 'diverged'"),
	$switchpoint,
	'and its divergence is on record');

done_testing();
