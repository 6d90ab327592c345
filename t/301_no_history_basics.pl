# With no preloading and no restart, the extension works on what is in pg_wal,
# and refuses what that cannot prove.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $node = start_node(
	'main',
	preload => 0,
	extension => 0,
	conf => 'wal_keep_size = 64MB');

sub position
{
	return sql($node, 'CHECKPOINT; SELECT pg_current_wal_insert_lsn()');
}

sub create
{
	return "SELECT slotctl.create_slot('s', 'test_decoding', $_[0])";
}

sub rows_from
{
	return sql(
		$node,
		"SELECT string_agg(regexp_replace(data, '.*INSERT: ', ''), ' ')
		 FROM slotctl.decode('$_[0]') WHERE data LIKE 'table%'");
}

sql($node, 'CREATE TABLE orders (a int)');
my $start = position();
my $time = sql($node, 'SELECT now()');
sql($node, 'INSERT INTO orders VALUES (1); CREATE EXTENSION pg_slotctl');

is(rows_from($_), 'a[integer]:1', "decode from $_") for $start, $time;
is( sql($node,
		"SELECT slotctl.time_at(slotctl.lsn_at('$time')) BETWEEN '$time' AND now(),
			slotctl.consistent_point(redo_lsn) <= '$start' FROM pg_control_checkpoint()"
	),
	't|t',
	'the time functions and consistent_point');
sql($node,
	"SELECT pg_create_logical_replication_slot_lsn('s', 'test_decoding', false, '$start');
	 SELECT pg_logical_slot_get_changes('s', NULL, NULL);
	 SELECT slotctl.seek_slot('s', '$time')");

# The slot holds the catalogs for itself.  An ordinary one is proof for others.
sql($node,
	"SELECT pg_create_logical_replication_slot('other', 'test_decoding')");
my $held = position();
sql($node, 'INSERT INTO orders VALUES (1)');
sql($node,
	'ALTER TABLE orders RENAME a TO b; VACUUM pg_attribute; INSERT INTO orders VALUES (2)'
);
like(peek($node, 's'), qr/a\S+:1\n.*b\S+:2$/, 'a slot made and moved');
is( rows_from($held),
	'a[integer]:1 b[integer]:2',
	'another slot proves a range with DDL');

sql($node, "SELECT pg_drop_replication_slot('$_')") for qw(s other);
position();
sql($node, 'INSERT INTO orders VALUES (3)');
my $refusal = fails_with($node, create("'$start'"), '55000', qr/orders/,
	'without it, the refusal names the table');
like(
	rows_from(hinted($refusal)),
	qr/^(b\S+:2 )?b\S+:3$/,
	'and a position that works');

sql($node, 'CREATE ROLE consumer LOGIN REPLICATION');
fails_with(
	$node, create("'$start', force => true"),
	'42501', qr/superuser/,
	'force is for superusers',
	user => 'consumer');
warns_with($node, create("'$start', force => true"),
	'\w+', qr/./, 'who get the slot with a warning');
fails_with($node, "SELECT slotctl.decode('$start')",
	'55000', qr/orders/, 'a forced slot is no proof');
sql($node, "SELECT slotctl.seek_slot('s', now())");
fails_with($node, "SELECT slotctl.seek_slot('s', '$start')",
	'55000', qr/orders/, 'a seek is refused like a new slot');
warns_with($node, "SELECT slotctl.seek_slot('s', '$start', force => true)",
	'\w+', qr/./, 'and can be forced');
sql($node, "SELECT pg_drop_replication_slot('s')");

$start = position();
sql($node, 'INSERT INTO orders VALUES (4); VACUUM FULL pg_class');
fails_with($node, create("'$start'"), '55000', qr/pg_class/,
	'a rewritten catalog is named');

$start = position();
for my $level (qw(replica logical))
{
	restart_with($node, "wal_level = $level");
	sql($node, 'INSERT INTO orders VALUES (5)');
}
fails_with($node, create("'$start'"), '55000', qr/wal_level/,
	'so is WAL written without what decoding needs');

switch_wal($node, 1);
$start = position();
sql($node, 'INSERT INTO orders VALUES (6)');
switch_wal($node, 1);
my $segment = sql($node, "SELECT pg_walfile_name('" . position() . "')");
switch_wal($node, 2);
sql($node, 'INSERT INTO orders VALUES (7)');
unlink $node->data_dir . "/pg_wal/$segment" or die "$segment: $!";
$refusal = fails_with($node, create("'$start'"), '55000', qr/$segment/,
	'and a missing segment');
is(rows_from(hinted($refusal)), 'b[integer]:7', 'with a position after it');
fails_with($node, create("'$start', force => true"),
	'55000', qr/$segment/, 'which force cannot bring back');
is(slot_names($node), '', 'no refusal left a slot');

done_testing();
