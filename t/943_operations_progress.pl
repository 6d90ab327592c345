# The progress view shows work while it runs, and keeps no row however it ends.
# Our waits have names where the server allows that.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
sql($node,
	'CREATE TABLE t (id int PRIMARY KEY); CREATE ROLE watcher LOGIN IN ROLE pg_monitor'
);
my $start = mark($node);
sql($node,
	join '',
	map { "INSERT INTO t SELECT generate_series(${_}000, ${_}999);" } 1 .. 40
);
my $end = mark($node);

sub rows
{
	my ($columns) = @_;

	return sql($node, "SELECT $columns FROM slotctl.progress",
		user => 'watcher');
}

is(rows('count(*)'), 0, 'an idle server has no rows');

my $reader = session($node);
my $pid = $reader->pid;
my $open =
  "DECLARE %s CURSOR FOR SELECT slotctl.decode('$start', '$end'); MOVE 1 IN %1\$s";
$reader->query('BEGIN; ' . sprintf $open, 'a');
is(rows('pid, phase, start_lsn, end_lsn'),
	"$pid|decoding|$start|$end", 'a range has a row');
my $early = rows('current_lsn');
$reader->query('MOVE 30000 IN a');
is(rows("current_lsn > '$early' AND current_lsn < end_lsn"),
	't', 'which moves as it is read');

$reader->query(sprintf $open, 'b');
is(rows('count(*)'), 2, 'a second range of the session has its own');
$reader->query('CLOSE b');
is(rows('count(*)'), 1, 'until it is closed');
$reader->query('ROLLBACK');
is(rows('count(*)'), 0, 'a rollback leaves none');

$reader->query('BEGIN; ' . sprintf $open, 'a');
sql($node, "SELECT pg_terminate_backend($pid, 60000)");
is(rows('count(*)'), 0, 'nor does a session that is ended');

wait_until(
	$node,
	"SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'pg_slotctl launcher'",
	is => major() >= 17 ? 'SlotctlLauncherMain' : 'Extension');
pass('the launcher shows its wait event');

done_testing();
