# Each awkward time has its own clear outcome.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Wal qw(commits lsn_text switch_wal);
use Test::More;

my $node = start_node(
	'main',
	extension => 0,
	conf => 'slotctl.mark_interval = 1h');

sub lsn_at { return sql($node, "SELECT slotctl.lsn_at($_[0])") }

sub commit
{
	my $before = now_lsn($node);
	my $xid = sql($node, 'INSERT INTO t DEFAULT VALUES RETURNING xmin');
	my ($commit) = grep { $_->{xid} == $xid } commits($node, $before);

	return (lsn_text($commit->{lsn}), $commit->{time});
}

sql($node, 'CREATE TABLE t (); CHECKPOINT');
my ($unmarked_lsn, $unmarked_time) = commit();
sql($node, 'CREATE EXTENSION pg_slotctl');
wait_for_history($node);
is(lsn_at("'$unmarked_time'"),
	$unmarked_lsn, 'before the first mark, the WAL answers');
fails_with($node, "SELECT slotctl.lsn_at('$unmarked_time', exact => false)",
	'55000', qr/mark/, 'but the marks alone cannot');

mark($node);
my ($first_lsn, $first_time) = commit();
my $gap = sql($node, 'SELECT now()');
my ($second_lsn, $second_time) = commit();
is(lsn_at("'$first_time'"), $first_lsn, "a commit's own time includes it");
is(lsn_at("'$gap'"), $second_lsn, 'a time in a gap gives the next commit');
is( sql($node,
		"SELECT slotctl.time_at(pg_lsn '$first_lsn' + 1) = '$second_time'"),
	't',
	'a position inside a commit record gives the time of the next');

my $idle = $node->lsn('flush');
is( sql($node,
		"SELECT slotctl.lsn_at(now()) BETWEEN '$idle' AND pg_current_wal_insert_lsn(),
			slotctl.time_at('$idle') IS NULL"),
	't|t',
	'on an idle server, now is the end of WAL and no commit follows');

fails_with($node, "SELECT slotctl.lsn_at($_)",
	'22023', qr/future/, "$_ is in the future")
  for "now() + '1 hour'", "'infinity'";
fails_with($node, "SELECT slotctl.lsn_at($_)",
	'55000', qr/HINT/, "$_ is too old")
  for "'2001-01-01'", "'-infinity'";

set_config($node, 'slotctl.history_max_size' => "'2MB'");
for (1 .. 2)
{
	switch_wal($node, 3);
	mark($node);
}
fails_with($node, "SELECT slotctl.$_",
	'55000', qr/HINT/, "$_ is refused once its WAL is gone")
  for "lsn_at('$gap')", "time_at('$second_lsn')";
is( sql($node,
		"SELECT slotctl.lsn_at('$second_time', exact => false) <= '$second_lsn',
			slotctl.time_at('$second_lsn', exact => false) BETWEEN '$unmarked_time' AND now()"
	),
	't|t',
	'while the marks still give an estimate');

done_testing();
