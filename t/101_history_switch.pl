# History starts by itself, and enabling, disabling and dropping it last.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', extension => 0);
my $keepers = "SELECT count(*) FROM pg_replication_slots
	WHERE plugin = 'pg_slotctl' AND slot_type = 'logical'";

# With an interval this long, only CREATE EXTENSION can be what starts it.
set_config($node, 'slotctl.mark_interval' => "'1h'");
is(sql($node, $keepers), 0, 'nothing is held without the extension');
sql($node, 'CREATE EXTENSION pg_slotctl; CREATE TABLE t (id int)');
wait_for_history($node);
is(sql($node, $keepers), 1, 'CREATE EXTENSION alone starts history');

sql($node, 'SELECT slotctl.disable_history()');
wait_for_history($node, state => 'off');
is(sql($node, $keepers), 0, 'disabling drops the keeper');
is( sql($node,
		'SELECT oldest_lsn, coalesce(retained_bytes, 0) FROM slotctl.history'
	),
	'|0',
	'and there is no window');
like(sql($node, 'SELECT detail FROM slotctl.history'),
	qr/enable_history/, 'history tells how to turn it on');

# A cycle in another database shows that the launcher has been at work.
$node->restart;
sql($node, 'CREATE DATABASE other');
sql($node, 'CREATE EXTENSION pg_slotctl', db => 'other');
wait_for_history($node, db => 'other');
is(sql($node, 'SELECT state FROM slotctl.history'),
	'off', 'it stays off over a restart');
is(sql($node, $keepers), 1, 'and only in its own database');
sql($node, 'DROP DATABASE other');

sql($node, 'SELECT slotctl.enable_history()');
wait_for_history($node);
sql($node,
	"INSERT INTO t VALUES (1); DROP TABLE t; VACUUM pg_class, pg_attribute;
	 SELECT slotctl.create_slot('s', 'test_decoding', oldest_lsn) FROM slotctl.history"
);
is( peek($node, 's'),
	'table public.t: INSERT: id[integer]:1',
	'enabling starts a new window');

sql($node, 'BEGIN; DROP EXTENSION pg_slotctl; ROLLBACK');
mark($node);
is(sql($node, "SELECT state FROM slotctl.history"),
	'ready', 'a DROP EXTENSION that is rolled back changes nothing');

set_config($node, 'slotctl.mark_interval' => "'100ms'");
sql($node, 'DROP EXTENSION pg_slotctl');
wait_until($node, $keepers, is => 0);
is( peek($node, 's'),
	'table public.t: INSERT: id[integer]:1',
	'DROP EXTENSION takes the keeper and leaves the slots of users');

done_testing();
