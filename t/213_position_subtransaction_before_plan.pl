# A subtransaction that began before the first WAL that is read, and changes the
# catalogs after it, is taken for a transaction of its own.  That does no harm.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 1h');
my @sessions = map { session($node) } 0 .. 2;

sql($node, 'CREATE TABLE t (id int); CREATE TABLE altered (id int)');

# Each transaction overlaps the next, so that no mark is quiet.
$sessions[0]->query('BEGIN; SAVEPOINT s; INSERT INTO altered VALUES (0)');
mark($node);
$sessions[1]->query('BEGIN; INSERT INTO t VALUES (1)');
$sessions[0]->query('ALTER TABLE altered ADD n int; COMMIT');
mark($node);
$sessions[2]->query('BEGIN; INSERT INTO t VALUES (2)');
$sessions[1]->query('COMMIT');
my $start = mark($node);
$sessions[2]->query('INSERT INTO altered VALUES (3, 4); COMMIT');

my $expected = "table public.t: INSERT: id[integer]:2\n"
  . 'table public.altered: INSERT: id[integer]:3 n[integer]:4';

is( sql($node,
		"SELECT data FROM slotctl.decode('$start') WHERE data ~ '^table'"),
	$expected,
	'a range');
sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')");
is(peek($node, 's'), $expected, 'a slot');

done_testing();
