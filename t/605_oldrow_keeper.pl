# The keeper holds the WAL back to the checkpoint before the window, as far as
# history_max_size allows; beyond that the note says what is missing.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'min_wal_size = 2MB');
my $session = session($node);

sub fill_segments
{
	my ($count) = @_;

	$session->query(
		'INSERT INTO filler DEFAULT VALUES; SELECT pg_switch_wal(), slotctl.mark()'
	) for 1 .. $count;
	return;
}

sub has_wal
{
	my ($lsn) = @_;

	return $session->query(
		"SELECT count(*) FROM pg_ls_waldir() WHERE name = pg_walfile_name('$lsn')"
	);
}

$session->query(<<'SQL');
CREATE TABLE filler ();
CREATE TABLE t (id int PRIMARY KEY, v text, big text);
INSERT INTO t VALUES (1, 'one'), (2, 'two');
CHECKPOINT;
SQL

# The page's only image is taken here, and the window then moves past it.
my $image = now_lsn($node);
$session->query('DELETE FROM t WHERE id = 1');
fill_segments(8);
my $past = now_lsn($node);
set_config($node, 'slotctl.history_retention' => "'1s'");
wait_until($node,
		"INSERT INTO filler DEFAULT VALUES; SELECT FROM slotctl.mark();"
	  . "SELECT oldest_lsn > '$past' FROM slotctl.history");
set_config($node, 'slotctl.history_retention' => "'1h'");

my $start = mark($node);
$session->query('DELETE FROM t; CHECKPOINT');
fill_segments(1);
$session->query('CHECKPOINT');

my $deleted = "SELECT old_row, undo_sql IS NOT NULL, note "
  . "FROM slotctl.changes('$start', tables => '{t}')";
is( $session->query($deleted),
	'{"v": "two", "id": 2, "big": null}|t|',
	'an image from before the window outlasts checkpoints');

set_config($node, 'slotctl.history_max_size' => "'6MB'");
fill_segments(1);
$session->query('CHECKPOINT');
is(has_wal($image), 0, 'history_max_size lets it go');
like(
	$session->query($deleted),
	qr/^\{"id": 2\}\|f\|.*checkpoint before the change is no longer held/,
	'then only the key is known, and the note says why');
fails_with(
	$node, "SELECT slotctl.flashback('$start', tables => '{t}')",
	'55000',
	qr/no longer held/,
	'flashback refuses');

done_testing();
