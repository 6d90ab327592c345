# Old rows on a standby and after its promotion.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Process qw(suspend resume);
use SlotCtl::Test;
use SlotCtl::Twins;
use Test::More;

my $primary = start_node('primary');
my $session = session($primary);

prepare_twins($session);
create_twins($session,
	"CREATE TABLE $_ (id int PRIMARY KEY, v text, big text)")
  for qw(early late);
on_twins($session,
	"INSERT INTO $_ SELECT i, 'old', noise(i, CASE i % 20 WHEN 0 THEN 5000 ELSE 9 END) "
	  . 'FROM generate_series(1, 300) i')
  for qw(early late);

my $standby = start_standby('standby', $primary);
mark($primary);
$primary->wait_for_catchup($standby);
wait_for_history($standby);

# The images of "early" precede the primary's last checkpoint.  The standby
# makes no restartpoint there, so after promotion it takes no new ones.
my $before_images = now_lsn($primary);
on_twins($session,
	"UPDATE early SET v = 'imaged', big = big || '+' WHERE id % 20 = 0");
$session->query('SELECT pg_switch_wal(); CHECKPOINT');
on_twins($session,
	"UPDATE late SET v = 'imaged', big = big || '+' WHERE id % 20 = 0");
mark($primary) for 1 .. 3;
my $start = mark($primary);
on_twins($session, 'DELETE FROM late WHERE id <= 100');
mark($primary);
$primary->wait_for_catchup($standby);

$session = session($standby);
same_old_rows($session, $start, 'on the standby', rows => 100)
  if major() >= 16;

# Promotion asks for a checkpoint, which would bring new images at once.
my $checkpointer =
  $session->query(
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
$primary->stop('immediate');
suspend($checkpointer);
$standby->promote;
on_twins($session,
	'DELETE FROM early WHERE id <= 200; DELETE FROM late WHERE id <= 200');
is( $session->query(
		"SELECT redo_lsn <= '$before_images' FROM pg_control_checkpoint()"),
	't',
	'the promoted server goes by an older checkpoint');
resume($checkpointer);

wait_for_history($standby);
same_old_rows(
	$session, $start,
	'with images from the old timeline',
	rows => 400);

$session->query('CHECKPOINT');
on_twins($session, 'DELETE FROM early; DELETE FROM late');
mark($standby);
$session->query('SELECT pg_switch_wal(); CHECKPOINT');
same_old_rows(
	$session, $start,
	'after checkpoints on the new one',
	rows => 600);

$session->query(
	"SELECT slotctl.flashback('$start', tables => '{plain.early,plain.late}')"
);
is( $session->query(
		'SELECT (SELECT count(*) FROM plain.early), count(*) FROM plain.late'
	),
	'300|300',
	'flashback crosses the promotion');

done_testing();
