# DDL that is in flight at a slot's restart point is known only from the snapshot
# file there.  A reader leaves it out of the files that it writes further on, so
# those have to be in place first.  Before 14.11 and 15.6 the file does not help,
# and the slot must restart elsewhere; PG=15.1 tests that.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 1h');
my ($altering, $older, $younger) = map { session($node) } 1 .. 3;
my $row = "table public.t: INSERT: a[integer]:1 b[text]:'x'";

sql($node, 'CREATE TABLE t (a int)');
mark($node);

# The ALTER runs at two marks.  The first is the restart mark of $early, and the
# second that of $late.
$altering->query('BEGIN; SAVEPOINT s; ALTER TABLE t ADD b text; RELEASE s');
mark($node);
$older->query('BEGIN; SELECT pg_current_xact_id()');
mark($node);
$younger->query('BEGIN; SELECT pg_current_xact_id()');
mark($node);
my $reader = session($node);

# From 14.5 on, the subtransaction is lost only if its parent goes on to run DDL.
$altering->query('CREATE TABLE other (); COMMIT');
$reader->query("BEGIN; INSERT INTO t VALUES (1, 'x')");
my $early = mark($node);
$older->query('COMMIT');
my $late = mark($node);
$_->query('COMMIT') for $younger, $reader;

sql($node, "SELECT slotctl.create_slot('early', 'test_decoding', '$early')");
is(peek($node, 'early'), $row, 'the first slot has the new column');
sql($node, "SELECT slotctl.create_slot('late', 'test_decoding', '$late')");
is(peek($node, 'late'),
	$row, 'so has one that restarts where the first has read');

# The oldest WAL has no earlier point to restart at.  Checkpoints are the marks.
$node = start_node('no_history', preload => 0);
($altering, $older, $younger) = map { session($node) } 1 .. 3;
sql($node, 'CREATE TABLE t (a int)');
my $too_old = now_lsn($node);
$older->query('BEGIN; SELECT pg_current_xact_id()');
switch_wal($node, 2);
set_config($node, wal_keep_size => "'16MB'");
$altering->query('BEGIN; SAVEPOINT s; ALTER TABLE t ADD b text; RELEASE s');
$older->query('COMMIT');
sql($node, 'CHECKPOINT');
$younger->query('BEGIN; SELECT pg_current_xact_id()');
$altering->query('CREATE TABLE other (); COMMIT');
sql($node, 'CHECKPOINT');
$younger->query('COMMIT');
sql($node, "CHECKPOINT; INSERT INTO t VALUES (1, 'x')");

my $create = "SELECT FROM slotctl.create_slot('s', 'test_decoding', '%s')";
my $hint = hinted((attempt($node, sprintf $create, $too_old))[1]);
is((attempt($node, sprintf $create, $hint))[1],
	'', 'a hint names no position that running DDL rules out');

done_testing();
