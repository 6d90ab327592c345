# slotctl.on_earlier_start: what a consumer gets that asks for a start before
# its slot.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Stream qw(receive slot_position);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
sql($node,
	'CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t');

my $skips = qr/replication slot "s" skips changes/;
my $create =
  "SELECT pg_create_logical_replication_slot('s', 'test_decoding')";

# Leaves slot s past row 1 and before row 2.  Returns an offset before both.
sub skip_a_row
{
	my ($how) = @_;

	sql($node,
		"SELECT pg_drop_replication_slot(slot_name)
		 FROM pg_replication_slots WHERE slot_name = 's'; TRUNCATE t");
	sql($node, $create) if $how =~ /advance|seek/;
	my $offset = now_lsn($node);
	sql($node, 'INSERT INTO t VALUES (1)');
	$node->safe_psql('postgres', $how, replication => 'database');
	sql($node, 'INSERT INTO t VALUES (2)');
	return $offset;
}

for my $how (
	$create,
	'CREATE_REPLICATION_SLOT s LOGICAL test_decoding NOEXPORT_SNAPSHOT',
	"SELECT slotctl.create_slot('s', 'test_decoding', pg_current_wal_lsn())",
	"SELECT pg_replication_slot_advance('s', pg_current_wal_lsn())",
	"SELECT slotctl.seek_slot('s', pg_current_wal_lsn())")
{
	my ($stream, $messages) = receive($node, 's', start => skip_a_row($how));

	like($messages, qr/WARNING: +$skips/, "a warning after $how");
	is(ids($stream), '2', '... and the stream goes on from the slot');
}

my ($stream, $messages) =
  receive($node, 's', start => skip_a_row($create), earlier => 'forward');
is(ids($stream) . $messages, '2', 'forward skips in silence');

my $offset = skip_a_row($create);
my $before = slot_position($node, 's');
crash($node);
($stream, $messages) =
  receive($node, 's', start => $offset, earlier => 'error');
like(
	$stream . $messages,
	qr/\Apg_recvlogical.*ERROR: +$skips/,
	'error refuses, also after a crash');
is(slot_position($node, 's'), $before, '... and leaves the slot as it was');

my ($seek) = $messages =~ /(slotctl\.seek_slot\(.*?\))/;
sql($node, "SELECT $seek");
is(ids(scalar receive($node, 's', start => $offset, earlier => 'error')),
	'1 2', 'its hint gets the consumer through');

sql($node, 'INSERT INTO t VALUES (3)');
is(ids(scalar receive($node, 's', start => $offset, earlier => 'error')),
	'3', 'a stretch that the consumer has confirmed is no error');
skip_a_row($create);
is( ids(scalar receive($node, 's', earlier => $_)),
	$_ eq 'error' ? '2' : '',
	"$_ leaves a start at 0/0 alone") for qw(error rewind);

$offset = skip_a_row($create);
$before = slot_position($node, 's');
like(
	(receive($node, 's', start => '0/100028', earlier => 'rewind'))[1],
	qr/ERROR: +cannot rewind.*HINT: .*subscriptions.*"error"/s,
	'rewind fails if the start is too old');
like(
	(receive($node, 's', start => 'FF/0', end => 'FF/1', earlier => 'rewind'))
	[1],
	qr/ERROR: .*in the future/,
	'... or in the future');
is(slot_position($node, 's'), $before, '... and leaves the slot as it was');
is(ids(scalar receive($node, 's', start => $offset, earlier => 'rewind')),
	'1 2', 'rewind starts exactly there');

# A subscription, whose role has the setting.
sql($node,
	'TRUNCATE t; CREATE ROLE feed SUPERUSER LOGIN; CREATE DATABASE sub');
sql($node, "SELECT pg_create_logical_replication_slot('sub', 'pgoutput')");
sql($node,
	"CREATE TABLE t (id int PRIMARY KEY);
	 CREATE SUBSCRIPTION sub CONNECTION '${\ $node->connstr} dbname=postgres user=feed'
		PUBLICATION p WITH (create_slot = false, copy_data = false)",
	db => 'sub');

sub subscriber_gets
{
	my ($id) = @_;

	sql($node, "INSERT INTO t VALUES ($id)");
	wait_until($node, "SELECT max(id) = $id FROM t", db => 'sub');
	return sql(
		$node,
		"SELECT string_agg(id::text, ' ' ORDER BY id) FROM t",
		db => 'sub');
}

sub while_disabled
{
	my ($sql) = @_;

	sql($node, 'ALTER SUBSCRIPTION sub DISABLE', db => 'sub');
	wait_until_inactive($node, 'sub');
	sql($node, $sql);
	sql($node, 'ALTER SUBSCRIPTION sub ENABLE', db => 'sub');
	return;
}

subscriber_gets(1);
sql($node, 'CREATE TABLE unpublished AS SELECT generate_series(1, 1000)');
wait_until(
	$node,
	"SELECT confirmed_flush_lsn >= '${\ sql($node, 'SELECT pg_current_wal_flush_lsn()')}'
	 FROM pg_replication_slots WHERE slot_name = 'sub'");
my $log_start = -s $node->logfile;
while_disabled('SELECT');
is(subscriber_gets(2), '1 2', 'a healthy subscription reconnects');
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile, $log_start),
	qr/WARNING/, '... and sees no warning');

while_disabled(<<'SQL');
ALTER ROLE feed SET slotctl.on_earlier_start = rewind;
SELECT pg_drop_replication_slot('sub');
INSERT INTO t VALUES (3);
SELECT pg_create_logical_replication_slot('sub', 'pgoutput');
SQL
is(subscriber_gets(4), '1 2 3 4',
	'with rewind, it loses nothing when its slot is made again');

done_testing();
