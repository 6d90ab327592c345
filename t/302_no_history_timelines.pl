# A promoted server that never kept history decodes across the fork.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $primary = start_node(
	'primary',
	preload => 0,
	extension => 0,
	conf => 'wal_keep_size = 64MB');
sql($primary, 'CREATE TABLE t (id int)');
my $node = start_standby('standby', $primary);

# The standby's WAL begins here.  A checkpoint dates it only to the second; this
# commit shows that it begins before the time taken below.
sql($primary, 'INSERT INTO t VALUES (-1)');

my $open = session($primary);
sql($primary, 'CHECKPOINT');
$open->query('BEGIN; INSERT INTO t VALUES (2)');
my ($start, $time) = split /\|/,
  sql($primary, 'SELECT pg_current_wal_insert_lsn(), now()');
sql($primary, 'INSERT INTO t VALUES (1); SELECT pg_switch_wal()');
$open->query('COMMIT; BEGIN; INSERT INTO t VALUES (0)');
sql($primary, 'INSERT INTO t VALUES (3)');
$primary->wait_for_catchup($node, 'replay', $primary->lsn('flush'));
$primary->stop('immediate');
$node->promote;

sql($node,
	'INSERT INTO t VALUES (4); CREATE EXTENSION pg_slotctl; CHECKPOINT');
my $after = now_lsn($node);
sql($node, 'INSERT INTO t VALUES (5)');

is(ids(sql($node, "SELECT data FROM slotctl.decode('$time')")),
	'1 2 3 4 5', 'a range from a time on the old timeline');

my $call = 'SELECT pg_create_logical_replication_slot_lsn';
sql($node, "$call('s', 'test_decoding', false, '$start', false)");
is(ids(peek($node, 's')), '1 2 3 4 5',
	"pg_tm_aux's call on the old timeline");
fails_with($node, "$call('new', 'test_decoding', false, '$after', false)",
	'\w+', qr/timeline/, 'without force it refuses the current timeline');
sql($node, "$call('new', 'test_decoding', false, '$after')");
is(ids(peek($node, 'new')), '5', 'which by default it accepts');
sql($node, "SELECT slotctl.seek_slot('new', '$start')");
is(ids(peek($node, 'new')), '1 2 3 4 5', 'a seek back over the fork');

done_testing();
