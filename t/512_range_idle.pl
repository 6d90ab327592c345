# A range that is not being read lets go of its workers and WAL.  When it is read
# again, it goes on exactly where it stopped, or is refused.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

seed();

my $node = start_node(
	'main', conf => 'slotctl.mark_distance = 64kB
max_wal_size = 4MB
min_wal_size = 2MB');
my $reader = session($node);
my $no_decoders = "SELECT count(*) = 0 FROM pg_stat_activity
	WHERE backend_type = 'pg_slotctl decoder'";

# Transactions of many sizes, with 40MB of rows: several times the queues.
sql($node,
	'CREATE TABLE t (id serial, pad text); CREATE PUBLICATION p FOR TABLE t');
my $start = mark($node);
$reader->query(
	join '',
	map {
		"INSERT INTO t (pad) SELECT repeat('x', 50000) FROM generate_series(1, $_);"
	} map { $_ % 10 ? 1 + int rand 8 : 150 } 1 .. 40);
sql($node, 'ALTER TABLE t RENAME TO u');
my $end = mark($node);

my %queries = (
	changes =>
	  "SELECT xid, change_no, md5(redo_sql) FROM slotctl.changes('$start', '$end')",
	'a former name' =>
	  "SELECT xid, change_no, md5(redo_sql) FROM slotctl.changes('$start', '$end', '{t}')",
	test_decoding => "SELECT md5(slotctl.decode('$start', '$end')::text)",
	pgoutput =>
	  "SELECT md5(slotctl.decode_binary('$start', '$end', 'pgoutput',
		'proto_version', '1', 'publication_names', 'p')::text)");

for my $name (sort keys %queries)
{
	my $expected = $reader->query($queries{$name});
	my @parts;

	$reader->query(
		"BEGIN; SET LOCAL slotctl.decoder_idle_timeout = '100ms';
		 DECLARE c NO SCROLL CURSOR FOR $queries{$name}");
	for (1 .. 3)
	{
		push @parts,
		  $reader->query('FETCH ' . (100 + int rand 100) . ' FROM c');
		wait_until($node, $no_decoders);
	}
	push @parts, $reader->query('FETCH ALL FROM c; COMMIT');
	ok(join("\n", @parts) eq $expected,
		"$name: the same rows when the workers exit in between");
}

$reader->query(
	"BEGIN; SET LOCAL slotctl.decoder_idle_timeout = '100ms';
	 DECLARE c NO SCROLL CURSOR FOR $queries{changes}; MOVE 1 IN c");
wait_until($node, $no_decoders);
is( $reader->query(
		"SAVEPOINT s; MOVE 400 IN c; ROLLBACK TO s; MOVE 100 IN c;\n\\echo :ROW_COUNT\nCOMMIT"
	),
	100,
	'workers that start inside a savepoint outlive it');

# These rows all fit in their queue, but the workers' messages do not fit in theirs.
$start = mark($node);
$reader->query("INSERT INTO u (pad) VALUES ('');" x 500);
$reader->query(
	"BEGIN; SET LOCAL slotctl.decoder_idle_timeout = '100ms';
	 SET LOCAL client_min_messages = debug5;
	 DECLARE c NO SCROLL CURSOR FOR SELECT slotctl.decode('$start'); MOVE 1 IN c"
);
wait_until($node, $no_decoders);
is(leftovers($node), '', 'an idle range with much to report holds no slot');
$reader->query('COMMIT');

set_config($node, 'slotctl.history_max_size' => "'4MB'");
switch_wal($node, 1);
$start = mark($node);
sql($node,
	"INSERT INTO u (pad) SELECT repeat('x', 50000) FROM generate_series(1, 400)"
);
$reader->query(
	"BEGIN; SET LOCAL slotctl.decoder_idle_timeout = '1h';
	 DECLARE c NO SCROLL CURSOR FOR SELECT redo_sql FROM slotctl.changes('$start'); MOVE 1 IN c"
);
like(slot_names($node), qr/^pg_slotctl_range/, 'an open cursor holds a slot');
switch_wal($node, 6);
wait_until($node, $no_decoders);
pass('but not once it holds more WAL than history_max_size');

await(
	'the WAL of the range is gone',
	sub {
		mark($node);
		switch_wal($node, 2);
		sql($node,
			"SELECT pg_walfile_name('$start') NOT IN (SELECT name FROM pg_ls_waldir())"
		) eq 't';
	});
like(
	($reader->attempt('MOVE ALL IN c'))[1],
	qr/55000.*resuming a range/s,
	'the rest of such a range is refused');

done_testing();
