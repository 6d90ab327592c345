# Streams from an archive-backed slot while the server goes on: a slow archive,
# a tight max_slot_wal_keep_size, a shutdown, and a subscription.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use SlotCtl::Archive
  qw(archive_node push_to_archive restore_command set_restore_command segment_of);
use SlotCtl::Stream qw(receive_command is_archive_backed);
use SlotCtl::Test;
use Test::More;

my $node = archive_node('main', conf => <<'CONF');
slotctl.history_max_size = 2MB
slotctl.restore_prefetch = 0
max_slot_wal_keep_size = 8MB
CONF
sql($node,
	'CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t');
mark($node);
my $start = now_lsn($node);
sql($node, 'INSERT INTO t VALUES (1)');
push_to_archive($node);
my $slow_segment = segment_of($node, now_lsn($node));
sql($node, 'INSERT INTO t VALUES (2)');
push_to_archive($node);

# The fetch of row 2 lasts as long as this file exists.
my $hold = $node->basedir . '/hold';
set_restore_command($node,
	"while [ %f = $slow_segment -a -e '$hold' ]; do sleep 0.05; done; "
	  . restore_command($node));

my ($consumer, $stream, $messages);

sub kill_consumer
{
	$consumer->signal('KILL');
	$consumer->finish;
	return;
}

sub start_held_consumer
{
	append_to_file($hold, '');
	($stream, $messages) = ('', '');
	$consumer = IPC::Run::start(receive_command($node, 's', @_),
		'>', \$stream, '2>', \$messages);

	await(sub { "row 1 arrives: $messages" },
		sub { $consumer->pump_nb; ids($stream) eq '1' });
	return;
}

sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')");
set_config($node, wal_sender_timeout => "'4s'");
start_held_consumer();
my $held_at = sql($node, 'SELECT now()');

# Meanwhile another slot is being read in SQL.
sql($node, "SELECT slotctl.create_slot('in_sql', 'test_decoding', '$start')");
my $reader = session($node);
$reader->start(
	"SELECT data FROM pg_logical_slot_peek_changes('in_sql', NULL, NULL)");
wait_until($node,
	"SELECT active FROM pg_replication_slots WHERE slot_name = 'in_sql'");

# More WAL than the limit, while the slots are in use.
my $both = "FROM pg_replication_slots WHERE slot_name IN ('s', 'in_sql')";
for (1 .. 12)
{
	sql($node, 'SELECT pg_current_xact_id(); SELECT pg_switch_wal()');
	wait_until($node,
		"SELECT pg_current_wal_lsn() - min(restart_lsn) <= 1024 * 1024 $both"
	);
	sql($node, 'SELECT slotctl.mark(); CHECKPOINT');
}
wait_until($node, "SELECT now() > timestamptz '$held_at' + '5s'");
sql($node, 'INSERT INTO t VALUES (3)');
unlink $hold;
await('the stream goes on',
	sub { $consumer->pump_nb; $messages ne '' or ids($stream) =~ /3/ });
is(ids($stream) . $messages,
	'1 2 3',
	'a reader outlives wal_sender_timeout and max_slot_wal_keep_size');
is(ids(($reader->finish)[0]), '1 2', 'and so does one in SQL');
$reader->quit;
kill_consumer();
wait_until_inactive($node, 's');
set_config(
	$node,
	wal_sender_timeout => "'60s'",
	'slotctl.history_max_catalog_size' => "'1MB'");

# More dead catalog rows than the limit, with one slot in use and one not.
start_held_consumer(start => $start, earlier => 'rewind');
my $xid = sql($node, 'SELECT pg_current_xact_id()');
await(
	'no slot holds the oldest of those rows',
	sub {
		# The launcher counts only the end of a burst that outruns it.
		sql($node, "DO \$\$ BEGIN FOR i IN 1..100 LOOP
				EXECUTE format('CREATE TEMP TABLE t%s (a int, b int) ON COMMIT DROP', i);
				COMMIT;
			END LOOP; END \$\$");
		mark($node);
		sql($node,
			"SELECT min(catalog_xmin::text::int) > $xid FROM pg_replication_slots"
		) eq 't';
	});
sql($node, 'VACUUM pg_class, pg_attribute, pg_type');
unlink $hold;
await('the stream goes on',
	sub { $consumer->pump_nb; $messages ne '' or ids($stream) =~ /3/ });
is(ids($stream) . $messages . ', ' . ids(peek($node, 'in_sql')),
	'1 2 3, 1 2 3',
	'the slots obey history_max_catalog_size, and can still be read');
kill_consumer();
wait_until_inactive($node, 's');
sql($node, "SELECT pg_drop_replication_slot('in_sql')");
set_config($node, 'slotctl.history_max_catalog_size' => 'DEFAULT');

start_held_consumer(start => $start, earlier => 'rewind');
kill_consumer();
wait_until_inactive($node, 's');
await('the fetched files are gone', sub { leftovers($node) !~ /pgsql_tmp/ });
ok(is_archive_backed($node, 's'),
	'a consumer that goes away during a fetch frees its slot');

start_held_consumer(start => $start, earlier => 'rewind');
ok($node->stop('fast', fail_ok => 1), 'a fetch does not hold up a shutdown');
$consumer->finish;
$node->start;
unlink $hold;

sql($node,
	"SELECT slotctl.create_slot('sub', 'pgoutput', '$start'); CREATE DATABASE sub"
);
sql($node,
	"CREATE TABLE t (id int PRIMARY KEY);
	 CREATE SUBSCRIPTION sub CONNECTION '${\ $node->connstr} dbname=postgres'
		PUBLICATION p WITH (create_slot = false, copy_data = false)",
	db => 'sub');
sql($node, 'INSERT INTO t VALUES (4)');
wait_until($node, 'SELECT max(id) = 4 FROM t', db => 'sub');
is(sql($node, 'SELECT array_agg(id ORDER BY id) FROM t', db => 'sub'),
	'{1,2,3,4}', 'a subscription catches up through the archive');
await('its slot is ordinary',
	sub { mark($node); not is_archive_backed($node, 'sub') });
sql($node, 'DROP SUBSCRIPTION sub', db => 'sub');

# The mappings of a rewrite are held by nobody once its WAL has left pg_wal.
start_held_consumer(start => $start, earlier => 'rewind');
sql($node, 'ALTER TABLE t ADD v int; VACUUM FULL pg_attribute');
sql($node, 'INSERT INTO t VALUES (5)');
push_to_archive($node);
unlink $hold;
await('the stream ends',
	sub { $consumer->pump_nb; $messages =~ /\n/ or ids($stream) =~ /5/ });
like($messages, qr/ERROR|FATAL/,
	'a rewrite of a catalog ends a running stream');
kill_consumer();

done_testing();
