# What reads WAL gives the same from the archive as it did from pg_wal, also
# without history and across a promotion.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use SlotCtl::Archive
  qw(archive_node restore_command set_restore_command segment_of push_to_archive
  wait_for_archiver);
use SlotCtl::Test;
use Test::More;

my $node =
  archive_node('primary', preload => 0, conf => 'wal_keep_size = 64MB');
my $archive = $node->archive_dir;
my $standby = start_standby('standby', $node);

sub switch_segments
{
	return sql($node,
		'SELECT pg_current_xact_id(); SELECT pg_switch_wal();' x shift);
}

# The images of t's pages lie some segments before the range, and another
# checkpoint record is not far before it.
sql($node, "
	CREATE TABLE t (id int PRIMARY KEY, n int, big text);
	ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
	INSERT INTO t SELECT g, g, repeat(md5(g::text), 100) FROM generate_series(1, 300) g;
	CREATE TABLE saved AS SELECT * FROM t");
switch_segments(2);
sql($node,
	'CHECKPOINT; SELECT count(*) FROM (SELECT FROM t FOR UPDATE) locked');
my $images = segment_of($node,
	sql($node, 'SELECT redo_lsn FROM pg_control_checkpoint()'));
switch_segments(2);

# Making a slot logs a running-transactions record, with no checkpoint.
sql($node,
	"SELECT pg_create_logical_replication_slot('s', 'test_decoding', true)");
my $time = sql($node, 'SELECT clock_timestamp()');
my $start = now_lsn($node);
sql($node, 'UPDATE t SET n = -n WHERE id <= 100');
switch_segments(2);
sql($node, 'DELETE FROM t WHERE id > 250');

$node->wait_for_catchup($standby);
wait_for_archiver($node);
$node->stop('immediate');
$standby->promote;
$node = $standby;
sql($node, "INSERT INTO t VALUES (0, 0, 'after the promotion')");
switch_segments(1);
my $end = now_lsn($node);

my %queries = (
	lsn_at => "SELECT slotctl.lsn_at('$time')",
	time_at => "SELECT slotctl.time_at('$start')",
	decode => "SELECT * FROM slotctl.decode('$start', '$end')",
	changes => "SELECT * FROM slotctl.changes('$time', '$end')",
	undo => "SELECT * FROM slotctl.undo('$start', '$end') u WHERE u !~ '^--'"
);
my %from_pg_wal = map { $_ => sql($node, $queries{$_}) } keys %queries;
like(
	$from_pg_wal{changes},
	qr/\|update\|\{"n": 100,.*after the promotion/s,
	'the range has old rows, and spans two timelines');

set_config($node, wal_keep_size => 0);
push_to_archive($node);
unlink glob "$archive/*.history $archive/*.partial";
ok(sql($node, $queries{$_}) eq $from_pg_wal{$_}, "$_ reads the archive")
  for sort keys %queries;

sql($node,
	"SELECT pg_create_logical_replication_slot('later', 'test_decoding')");
ok( sql($node,
		"SELECT * FROM slotctl.peek_changes('later', '$end', NULL, 'restart-lsn', '$start')"
	) eq $from_pg_wal{decode},
	'so does an earlier start');
sql($node, "SELECT pg_drop_replication_slot('later')");

is(sql($node, "SELECT slotctl.flashback('$start', '$end')"),
	151, 'so does flashback');
is( sql($node,
		'(TABLE t EXCEPT TABLE saved) UNION ALL (TABLE saved EXCEPT TABLE t)'
	),
	'',
	'which restores the table');

# An archive that has been expired.
my $expired = PostgreSQL::Test::Utils::tempdir;
rename $_, s/.*\//$expired\//r
  for grep { s/.*\///r le $images } glob "$archive/*";
my $changes = "FROM slotctl.changes('$start', '$end')";
fails_with(
	$node, $_, '55000',
	qr/checkpoint.*$images.*cp: /s,
	'a missing checkpoint is an error: ' . (/slotctl\.(\w+)/)[0]
) for "SELECT old_row $changes", $queries{undo};
is(sql($node, "SELECT count(*) $changes"),
	151, 'except for a query that needs no old value');
fails_with(
	$node, "SELECT slotctl.lsn_at('2001-01-01')",
	'55000',
	qr/too old.*$images.*cp: /s,
	'a time before the archive is refused');

my $hole = segment_of($node, $start) =~ s/^00000002/00000001/r;
rename "$archive/$hole", "$expired/$hole" or die "$hole: $!";
fails_with($node, $queries{$_}, '55000', qr/$hole.*cp: /s, "a hole stops $_")
  for qw(decode undo);
await('the decoders have left nothing', sub { leftovers($node) eq '' });
rename $_, s/.*\//$archive\//r for glob "$expired/*";

# WAL that is copied back by hand.
set_restore_command($node, '');
fails_with(
	$node, $queries{decode}, '55000',
	qr/no longer in pg_wal.*slotctl.restore_command/s,
	'a server that archives points to the setting');

for my $file (glob "$archive/" . '?' x 24)
{
	my $target = $file =~ s/.*\//$node->data_dir . '\/pg_wal\/'/er;

	copy($file, $target) or die "$target: $!" unless -e $target;
}
fails_with(
	$node, $_, '55000',
	qr/copied back into pg_wal.*slotctl.restore_command/s,
	'copies in pg_wal are explained: ' . (/slotctl\.(\w+)/)[0])
  for @queries{qw(lsn_at time_at decode)},
  "SELECT slotctl.create_slot('s', 'test_decoding', '$start')";

$node->stop('immediate');
$node->append_conf('postgresql.conf', 'wal_keep_size = 1GB');
$node->start;
ok(sql($node, $queries{decode}) eq $from_pg_wal{decode},
	'after a restart they work');

done_testing();
