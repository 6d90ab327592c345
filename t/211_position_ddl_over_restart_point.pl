# DDL that is in flight at a slot's restart point is known only from the snapshot
# file there.  A reader leaves it out of the files that it writes further on, so
# those have to be in place first.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 1h');
my ($altering, $older, $younger) = map { session($node) } 1 .. 3;
my $row = "table public.t: INSERT: a[integer]:1 b[text]:'x'";

sql($node, 'CREATE TABLE t (a int)');
mark($node);

# The ALTER runs at two marks.  The first is the restart mark of $early, and the
# second that of $late.
$altering->query('BEGIN; SAVEPOINT s; ALTER TABLE t ADD b text');
mark($node);
$older->query('BEGIN; SELECT pg_current_xact_id()');
mark($node);
$younger->query('BEGIN; SELECT pg_current_xact_id()');
mark($node);
my $reader = session($node);
$altering->query('COMMIT');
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

done_testing();
