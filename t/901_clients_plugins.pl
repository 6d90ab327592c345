# Clients and plugins that know nothing of the extension read its slots.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my @plugins = grep { has_plugin($_) } qw(wal2json decoderbufs);

is("@plugins", 'wal2json decoderbufs', 'the packaged plugins are installed')
  if $ENV{SLOTCTL_REQUIRE_PEERS};
allow_plugins($node, @plugins);

my %options = (
	test_decoding => '',
	pgoutput => ", 'proto_version', '1', 'publication_names', 'p'",
	map { $_ => '' } @plugins);
my $table = 'CREATE TABLE t (id int PRIMARY KEY, v text)';

# The controls are older than the position, and give nothing before it.
sql($node, "$table; CREATE PUBLICATION p FOR TABLE t");
sql($node, "SELECT pg_create_logical_replication_slot('control_$_', '$_')")
  for keys %options;
my $open = session($node);
$open->query("BEGIN; INSERT INTO t VALUES (1, 'spans')");
mark($node);
my $position = now_lsn($node);
sql($node, "INSERT INTO t VALUES (2, 'two'), (3, 'three')");
$open->query('COMMIT');
sql($node, <<'SQL');
UPDATE t SET v = 'changed' WHERE id = 2;
DELETE FROM t WHERE id = 3;
ALTER TABLE t RENAME v TO w;
VACUUM pg_attribute;
ALTER TABLE t RENAME w TO v;
INSERT INTO t VALUES (4, 'four');
SQL
my $end = now_lsn($node);

for my $plugin (sort keys %options)
{
	my $read = "'$end', NULL$options{$plugin})";
	my $expected = sql($node,
		"SELECT * FROM pg_logical_slot_get_binary_changes('control_$plugin', $read"
	);

	like(
		$expected,
		qr/${\ unpack 'H*', 'spans'}/,
		"$plugin: the control has rows");
	is( sql($node,
			"SELECT FROM slotctl.create_slot('$plugin', '$plugin', '$position');
			 SELECT * FROM pg_logical_slot_peek_binary_changes('$plugin', $read"
		),
		$expected,
		"$plugin: a past slot equals it");
	is( sql($node,
			"SELECT * FROM slotctl.decode_binary('$position', '$end', '$plugin'$options{$plugin})"
		),
		$expected,
		"$plugin: so does decode_binary");
}

my $expected = sql($node,
	"SELECT data FROM pg_logical_slot_peek_changes('test_decoding', '$end', NULL)"
);
is( scalar $node->pg_recvlogical_upto(
		'postgres', 'test_decoding',
		$end, $PostgreSQL::Test::Utils::timeout_default),
	"$expected\n",
	'pg_recvlogical streams a past slot');

my $connstr = $node->connstr . ' dbname=postgres';
sql($node, 'CREATE DATABASE subscriber');
sql($node,
	"$table;
	 CREATE SUBSCRIPTION s CONNECTION '$connstr' PUBLICATION p
		WITH (create_slot = false, slot_name = pgoutput, copy_data = false)",
	db => 'subscriber');
sql($node, "INSERT INTO t VALUES (5, 'live')");
wait_until(
	$node,
	'SELECT count(*) = 1 FROM t WHERE id = 5',
	db => 'subscriber');
is( sql($node, 'SELECT * FROM t ORDER BY id', db => 'subscriber'),
	"1|spans\n2|changed\n4|four\n5|live",
	'a subscription catches up from a past slot and goes on');

fails_with($node, "SELECT slotctl.seek_slot('pgoutput', '$position')",
	'55006', qr/active/, 'its slot cannot be moved meanwhile');

SKIP:
{
	skip 'this server does not restrict output plugins', 2
	  unless sql($node,
		"SELECT current_setting('output_plugin_libraries', true)");
	set_config($node, output_plugin_libraries => 'pgoutput');
	fails_with($node, "SELECT slotctl.$_",
		'\w+', qr/output_plugin_libraries/,
		'a plugin that the server does not allow is refused')
	  for "create_slot('s', 'test_decoding', '$position')",
	  "decode('$position')";
}

done_testing();
