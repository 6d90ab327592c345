# Without history: positions just after a server start, a rescued slot when a
# catalog is rewritten later, and transactions that pg_xact has forgotten.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Wal qw(truncate_pg_xact);
use Test::More;

my $node = start_node('main', preload => 0);

sub rows_of
{
	return sql(
		$node,
		"SELECT string_agg(regexp_replace(data, '.*INSERT: ', ''), ', ')
		 FROM $_[0] WHERE data LIKE 'table%'");
}

sub rows_of_slot
{
	return rows_of("pg_logical_slot_peek_changes('s', NULL, NULL)");
}

sub create
{
	return "SELECT slotctl.create_slot('s', 'test_decoding', '$_[0]')";
}
sub drop { return sql($node, "SELECT pg_drop_replication_slot('s')") }

# Leaves the shutdown checkpoint as the only mark in pg_wal.
sub restart_with_no_older_wal
{
	sql($node, 'SELECT txid_current(); SELECT pg_switch_wal()');
	$node->restart;
	return now_lsn($node);
}

sql($node, 'CREATE TABLE t (a int)');
my $start = restart_with_no_older_wal();
sql($node, 'INSERT INTO t VALUES (1)');
is(rows_of("slotctl.decode('$start')"),
	'a[integer]:1', 'a range right after a start');
sql($node, create($start));
$node->restart;
is(rows_of_slot(), 'a[integer]:1', 'and a slot, which lasts');
drop();

for my $when ('still prepared', 'committed since')
{
	if ($when eq 'still prepared')
	{
		sql($node,
			"BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'p'");
		$start = restart_with_no_older_wal();
	}
	else
	{
		sql($node, "COMMIT PREPARED 'p'");
	}
	fails_with($node, create($start), '55000', qr/whole/,
		"not if a transaction lived through the shutdown and is $when");
}

# The old snapshot keeps the rewrite from freezing the new column's rows.
my $reader = session($node);
$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($node, 'CHECKPOINT');
$start = now_lsn($node);
sql($node,
	"BEGIN; ALTER TABLE t ADD b text; INSERT INTO t VALUES (3, 'x'); COMMIT");
sql($node, create($start));
sql($node, 'VACUUM FULL pg_class; VACUUM FULL pg_attribute');
is( rows_of_slot(),
	"a[integer]:3 b[text]:'x'",
	'a rescued slot survives a later rewrite');
$reader->quit;

sql($node,
	"SELECT pg_logical_slot_get_changes('s', NULL, NULL); CREATE TABLE gone (a int); CHECKPOINT"
);
$start = now_lsn($node);
sql($node, "INSERT INTO t VALUES (4, 'y')");
my $middle = now_lsn($node);
sql($node, 'INSERT INTO gone VALUES (1); DROP TABLE gone');
drop();
sql($node, "SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
is( rows_of(
		"slotctl.peek_changes('s', '$middle', NULL, 'restart-lsn', '$start')"
	),
	"a[integer]:4 b[text]:'y'",
	'a peek is not moved by an obstacle after its end');
fails_with(
	$node,
	"SELECT slotctl.get_changes('s', '$start', NULL, 'restart-lsn', '$middle')",
	'22023',
	qr/upto_lsn/,
	'an end before the restart is an error');
drop();

set_config($node, wal_keep_size => "'64MB'");
sql($node, 'CHECKPOINT');
$start = now_lsn($node);
sql($node, "INSERT INTO t VALUES (5, 'z')");
truncate_pg_xact($node);
sql($node, "INSERT INTO t VALUES (6, 'z')");
my $hint = hinted(
	fails_with(
		$node, create($start), '55000', qr/pg_xact/,
		'a position is refused once pg_xact has forgotten its transactions'));
sql($node, create($hint));
is(rows_of_slot(), "a[integer]:6 b[text]:'z'", 'and the hinted one works');

done_testing();
