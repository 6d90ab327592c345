# Keepers leave the last slots to the user, and a locked database neither
# escapes the limits nor holds up the others.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main', conf => '
	max_replication_slots = 5
	slotctl.history_max_size = 2MB');
my $keepers = "FROM pg_replication_slots WHERE plugin = 'pg_slotctl'";

for my $db (qw(a b c))
{
	sql($node, "CREATE DATABASE $db");
	sql($node, 'CREATE EXTENSION pg_slotctl', db => $db);
	wait_for_history($node, db => $db) if $db ne 'c';
}
like(
	sql($node, 'SELECT state, detail FROM slotctl.history', db => 'c'),
	qr/^stalled\|.*no keeper.*max_replication_slots/,
	'a database that gets no keeper says so');
fails_with(
	$node, 'SELECT slotctl.mark()',
	'55000',
	qr/last two replication slots/,
	'and so does mark()',
	db => 'c');
is( sql($node,
		"SELECT count(pg_create_physical_replication_slot('user_' || n))
		 FROM generate_series(1, 2) n"),
	2,
	'two slots are left for the user');
sql($node,
	"SELECT pg_drop_replication_slot('user_' || n) FROM generate_series(1, 2) n"
);
sql($node, 'SELECT slotctl.disable_history()', db => 'b');
wait_for_history($node, db => 'c');
is( sql($node, "SELECT string_agg(database, ' ' ORDER BY database) $keepers"),
	'a c postgres',
	'it gets its keeper once a slot is free');

# As many locked databases as there can be workers.
my $log_start = -s $node->logfile;
my $locker = session($node);
$locker->query(
	'BEGIN; ALTER DATABASE a RENAME TO a2; ALTER DATABASE c RENAME TO c2');
sql($node,
	"SELECT pg_logical_emit_message(true, 'p', repeat('x', 1000000));" x 5);
my $written = now_lsn($node);
is(sql($node, "SELECT slotctl.mark() >= '$written'"),
	't', 'marks go on beside locked databases');
wait_until($node,
	"SELECT max(pg_current_wal_lsn() - restart_lsn) <= 2 * 1024 * 1024 $keepers"
);
is(sql($node, "SELECT count(*) $keepers AND wal_status = 'reserved'"),
	3, 'whose keepers obey history_max_size');
$locker->query('ROLLBACK');
$locker->quit;

# If another database's worker is in a transaction, the window needs one more mark.
mark($node, db => 'a');
wait_for_history($node, db => 'a');
is(sql($node, 'SELECT state, limited_by FROM slotctl.history', db => 'a'),
	'ready|wal_size', 'and go on afterwards');
ok(!$node->log_contains(qr/history is stalled/, $log_start),
	'none of this needs a person');

done_testing();
