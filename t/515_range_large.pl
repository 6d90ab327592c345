# The bulk of a large transaction stays in the WAL until its commit.  The output
# is a slot's all the same, and nothing is spilled for it.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Test;
use Test::More;

seed();

# On older minor releases, which name a slot gives a schema that is renamed under
# an open transaction depends on what it decoded before.
# A single decoder has decoded the same.
my $node = start_node('main', conf => 'slotctl.max_parallel_decoders = 1');
my ($main, @writers) = map { session($node) } 1 .. 3;

$main->query(<<'SQL');
CREATE TYPE mood AS ENUM ('m0');
CREATE SCHEMA s0;
CREATE TABLE s0.t0 (id serial PRIMARY KEY, m mood, v text);
CREATE TABLE s0.t1 (id serial PRIMARY KEY, m mood, v text);
ALTER TABLE s0.t0 ALTER v SET STORAGE EXTERNAL;
ALTER TABLE s0.t1 REPLICA IDENTITY FULL;
CREATE TABLE copied (n int, v text);
ALTER TABLE copied ALTER v SET STORAGE EXTERNAL;
CREATE PUBLICATION p FOR ALL TABLES;
SQL
my $start = $main->query(<<'SQL');
SELECT FROM pg_create_logical_replication_slot('control', 'test_decoding');
SELECT lsn FROM pg_create_logical_replication_slot('binary', 'pgoutput');
SQL

# Each writer has a table of its own, and so never waits for the other.
my ($renames, $labels, $columns) = (0, 0, 0);
my $long = "repeat('x', 3000)";
my $copy = "COPY copied FROM stdin;\n"
  . join('',
	map { "$_\t" . ($_ == 3 ? 'y' x 3000 : 'z' x 200) . "\n" } 1 .. 900)
  . "\\.\n";
my @steps = (
	(   sub {
			"INSERT INTO $_[0] (m, v) SELECT 'm$labels', g FROM generate_series(1, 150) g";
		}) x 3,
	sub {
		"UPDATE $_[0] SET m = 'm$labels' WHERE id > (SELECT max(id) - 120 FROM $_[0])";
	},
	sub {
		"UPDATE $_[0] SET id = -id WHERE id > (SELECT max(id) - 60 FROM $_[0])";
	},
	sub {
		"DELETE FROM $_[0] WHERE id IN (SELECT id FROM $_[0] ORDER BY 1 LIMIT 100)";
	},
	sub {
		"INSERT INTO $_[0] (v) SELECT CASE WHEN g % 40 = 0 THEN $long END FROM generate_series(1, 130) g";
	},
	sub {
		"INSERT INTO $_[0] (v) SELECT g FROM generate_series(1, 40) g ON CONFLICT DO NOTHING";
	},
	sub { $copy },
	sub { "SELECT pg_logical_emit_message(true, 'p', 'in between')" },
	sub { "SAVEPOINT a; DELETE FROM $_[0]; ROLLBACK TO a" },
	sub {
		"SAVEPOINT b; INSERT INTO $_[0] (v) SELECT g FROM generate_series(1, 90) g; RELEASE b";
	},
	sub { "ALTER TABLE $_[0] ADD c" . $columns++ . ' int DEFAULT 7' });

for my $ending (
	'COMMIT', 'ROLLBACK',
	'COMMIT', "PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'")
{
	$_->query('BEGIN') for @writers;
	for (1 .. 30)
	{
		my $n = int rand 2;
		my $change = rand;

		$writers[$n]->query(pick(@steps)->("s$renames.t$n"));
		$main->query("ALTER TYPE mood ADD VALUE 'm" . ++$labels . "'")
		  if $change < 0.15;
		next if $change < 0.9;
		$main->query("ALTER SCHEMA s$renames RENAME TO s" . ($renames + 1));
		$renames++;
	}
	$_->query($ending) for @writers;
}

my $small = "SET logical_decoding_work_mem = '64kB';";
my $options =
  "'proto_version', '1', 'publication_names', 'p', 'messages', 'on'";
my $expected = sql($node,
	"SELECT * FROM pg_logical_slot_peek_changes('control', NULL, NULL)");

cmp_ok($expected =~ tr/\n//, '>', 10000, 'the transactions are large');
same_stream(sql($node, "$small SELECT * FROM slotctl.decode('$start')"),
	$expected, 'decode equals a slot');
ok( sql($node,
		"$small SELECT * FROM slotctl.decode_binary('$start', NULL, 'pgoutput', $options)"
	) eq sql(
		$node,
		"SELECT * FROM pg_logical_slot_peek_binary_changes('binary', NULL, NULL, $options)"
	),
	'also through pgoutput');

my $digest = "SELECT count(*), md5(string_agg(c::text, '')) FROM";
is( sql($node,
		"$small $digest slotctl.changes('$start', tables => '{copied}') c"),
	sql($node,
		"$digest (SELECT * FROM slotctl.changes('$start') OFFSET 0) c WHERE table_name = 'copied'"
	),
	'changes are numbered alike when some are dropped');

$start = now_lsn($node);
sql($node,
	"BEGIN; INSERT INTO s$renames.t1 (v) SELECT g FROM generate_series(1, 20000) g;
	 UPDATE s$renames.t1 SET v = 'new' WHERE id > currval('s$renames.t1_id_seq') - 20000; COMMIT"
);
is( sql($node,
		"$small SET temp_file_limit = 0; SELECT count(xid) FROM slotctl.changes('$start')"
	),
	40000,
	'a transaction of ordinary rows is not spilled');

done_testing();
