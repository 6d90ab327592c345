# restart-lsn and restart-time in START_REPLICATION and in the server's own SQL
# functions.  A start that is refused leaves the slot as it was.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Stream qw(receive slot_position);
use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $node = start_node('main', extension => 0);
switch_wal($node, 3);
sql($node,
	'CREATE EXTENSION pg_slotctl; CREATE TABLE t (id int PRIMARY KEY)');
wait_for_history($node);

my (%lsn, %time);
for my $id (1 .. 4)
{
	$lsn{$id} = now_lsn($node);
	$time{$id} = sql($node, 'SELECT clock_timestamp()');
	sql($node, "INSERT INTO t VALUES ($id)");
}
sql($node, "SELECT pg_create_logical_replication_slot('s', 'test_decoding')");

sub streamed
{
	my ($options, %opt) = @_;

	return ids(scalar receive($node, 's', options => $options, %opt));
}

is(streamed({ 'restart-lsn' => $lsn{2} }), '2 3 4', 'restart-lsn');
is(streamed({}), '', 'the consumer\'s confirmations have moved the slot on');
is(streamed({ 'restart-time' => $time{3} }), '3 4', 'restart-time');
is(streamed({ 'restart-lsn' => " \L$lsn{4} " }),
	'4', 'case and spaces do not matter');
is(streamed({ 'restart-lsn' => $lsn{1} }, start => $lsn{3}),
	'3 4', 'a later LSN in the command wins');
is(streamed({ 'restart-lsn' => $lsn{3} }, start => $lsn{1}),
	'3 4', 'an earlier one does not');
is(streamed({ 'restart-time' => '2001-01-01' }, start => $lsn{4}),
	'4', 'it also wins over a time that has become too old');
sql($node, "SELECT slotctl.seek_slot('s', '$lsn{1}')");
is(streamed({ 'restart-lsn' => $lsn{4} }), '4', 'a start after the slot');
unlike(
	scalar receive(
		$node, 's',
		options => { 'restart-lsn' => $lsn{4}, 'include-xids' => 0 }),
	qr/BEGIN \d/,
	'the plugin gets its own options');

my $before = slot_position($node, 's');
like($before, qr/^test_decoding\|/, 'the slot keeps its plugin');
for my $case (
	[ qr/neither an LSN nor a time/, { 'restart-lsn' => 'soon' } ],
	[ qr/invalid value for option/, { 'restart-lsn' => $time{1} } ],
	[ qr/invalid value for option/, { 'restart-time' => $lsn{1} } ],
	[ qr/requires a value/, { 'restart-lsn' => undef } ],
	[ qr/in the future/, { 'restart-lsn' => 'FF/0' } ],
	[ qr/in the future/, { 'restart-time' => '2999-01-01' } ],
	[ qr/cannot decode exactly/, { 'restart-lsn' => '0/0' } ],
	[ qr/cannot decode exactly/, { 'restart-lsn' => '0/100028' } ],
	[ qr/too old/, { 'restart-time' => '2001-01-01' } ],
	[ qr/"nonsense"/, { 'restart-lsn' => $lsn{1}, nonsense => 1 } ],
	[
		qr/more than one place/,
		{ 'restart-lsn' => $lsn{1}, 'restart-time' => $time{1} }
	])
{
	my ($pattern, $options) = @$case;
	my ($stream, $messages) = receive($node, 's', options => $options);
	my $name = join ' ', map { $_ // '' } %$options;

	like($stream . $messages, qr/\Apg_recvlogical.*ERROR: .*$pattern/, $name);
	is(slot_position($node, 's'), $before, '... and the slot is as it was');
}

# The server's functions, wherever in a query they are called.
my $arguments = "'s', NULL, NULL, 'restart-lsn', '$lsn{3}'";
my $peek = "pg_logical_slot_peek_changes($arguments)";
is(ids(sql($node, $_)), '3 4', $_)
  for "SELECT data FROM $peek", "SELECT $peek",
  "WITH c AS MATERIALIZED (SELECT * FROM $peek) SELECT data FROM c",
  "SELECT array(SELECT data FROM $peek)",
  "SELECT data FROM ROWS FROM (generate_series(1, 2), abs(1), $peek)",
  "BEGIN; DECLARE c CURSOR FOR SELECT data FROM $peek; FETCH ALL c",
  "SELECT encode(data, 'escape') FROM pg_logical_slot_peek_binary_changes($arguments)",
  "SELECT data FROM pg_logical_slot_peek_changes('s', NULL, NULL, 'restart-time', '$time{3}')";
is(slot_position($node, 's'), $before, 'a peek does not move the slot');

is( ids(sql($node,
			"SELECT data FROM pg_logical_slot_get_changes('s', '$lsn{3}', NULL, 'restart-lsn', '$lsn{1}')"
		)),
	'1 2',
	'a get stops at upto_lsn');
is(ids(peek($node, 's')), '3 4', '... and leaves the slot there');
is( ids(sql($node,
			"SELECT encode(data, 'escape') FROM pg_logical_slot_get_binary_changes('s', NULL, 1, 'restart-lsn', '$lsn{2}')"
		)),
	'2',
	'or at upto_nchanges');

$before = slot_position($node, 's');
fails_with(
	$node,
	"SELECT pg_logical_slot_get_changes('s', NULL, NULL, 'restart-lsn', '$_')",
	'22023',
	qr/neither an LSN|future/,
	"SQL refuses $_") for 'soon', 'FF/0';
is(slot_position($node, 's'), $before, '... and the slot is as it was');
like(
	ids(warns_with(
			$node,
			"SELECT data FROM pg_logical_slot_peek_changes('s', NULL, NULL, 'restart-lsn', '0/100028')",
			'01000',
			qr/first position that can be exact/,
			'in SQL, a start that is too old is a warning')),
	qr/1 2 3 4/,
	'... and gives what there is');

sql($node, 'CREATE ROLE plain LOGIN');
fails_with(
	$node, "SELECT $peek", '42501', qr/replication/i,
	'the option needs the right to use slots',
	user => 'plain');

# A replication connection runs SQL as any other.
my ($show, $set) = (
	"SELECT current_setting('dynamic_library_path');",
	"SET dynamic_library_path = '\$libdir:/mine';");
is( $node->safe_psql(
		'postgres',
		"$show $set $show BEGIN; $show ROLLBACK; $show
		 RESET dynamic_library_path; $show",
		replication => 'database'),
	join("\n",
		$node->safe_psql('postgres', $show),
		('$libdir:/mine') x 3,
		$node->safe_psql('postgres', $show)),
	'its dynamic_library_path is its own');

# Connectors create their slot and start it in one connection.  The exported
# snapshot keeps a transaction open between the two.
my ($pkglibdir) = run_command([ 'pg_config', '--pkglibdir' ]);
my ($library) = glob "$pkglibdir/test_decoding.*";
symlink $library, $node->data_dir . '/uncommon' or die $!;
allow_plugins($node, 'uncommon');
for my $plugin (qw(test_decoding uncommon))
{
	my (undef, undef, $messages) = $node->psql(
		'postgres',
		"SET dynamic_library_path = '\$libdir:${\ $node->data_dir}';
		 CREATE_REPLICATION_SLOT new TEMPORARY LOGICAL $plugin EXPORT_SNAPSHOT;
		 START_REPLICATION SLOT new LOGICAL 0/0 (\"restart-lsn\" 'FF/0');",
		replication => 'database');

	like(
		$messages,
		qr/in the future/,
		"a new slot with $plugin takes the option");
	wait_until($node,
		"SELECT count(*) = 0 FROM pg_replication_slots WHERE slot_name = 'new'"
	);
}

# A plugin that is named by a path cannot be wrapped.
symlink $library, $node->data_dir . '/plugin.so' or die $!;
allow_plugins($node, "'./plugin.so'");
sql($node,
	"SELECT pg_create_logical_replication_slot('by_path', './plugin.so');
	 INSERT INTO t VALUES (5)");
like(
	(receive($node, 'by_path', start => $lsn{1}, earlier => 'rewind'))[1],
	qr/ERROR: .*named by a path/s,
	'a plugin named by a path refuses a rewind');
is(ids(scalar receive($node, 'by_path')), '5', '... and otherwise works');

done_testing();
