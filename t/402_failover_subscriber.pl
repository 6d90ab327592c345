# A real subscriber ends with equal tables, and is held to what the standby has.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($old, $new) = start_pair(
	'pub',
	conf => "slotctl.standby_slot_names = 'b'",
	standby_conf => "primary_slot_name = 'b'\nslotctl.standby_slot_names = ''"
);
my $subscriber = start_node('sub', preload => 0, extension => 0);
my $table = 'CREATE TABLE log (n int)';
my $rows = 'SELECT string_agg(n::text, \' \' ORDER BY n) FROM log';

sql($old, "$table; CREATE PUBLICATION p FOR TABLE log");
sql($subscriber,
	"$table; CREATE SUBSCRIPTION s CONNECTION '${\ $old->connstr } dbname=postgres'
	 PUBLICATION p WITH (copy_data = false)");
wait_until($new,
	"SELECT failover_ready FROM slotctl.slots WHERE slot_name = 's'");

my @writers = map { session($old) } 0, 1;
$writers[0]->query('BEGIN; INSERT INTO log VALUES (0)');
for my $n (1 .. 20)
{
	$writers[ $n % 2 ]->query("BEGIN; INSERT INTO log VALUES ($n)");
	mark($old) if $n % 7 == 0;
	$writers[ 1 - $n % 2 ]->query('COMMIT');
}
wait_until($subscriber, 'SELECT count(*) = 20 FROM log');
sql($subscriber, 'ALTER SUBSCRIPTION s DISABLE');
$writers[0]->query('COMMIT');
sql($old, 'INSERT INTO log VALUES (21); CREATE TABLE other (a int)');
fail_over($old, $new);

sql($new, 'INSERT INTO log VALUES (22)');
sql($subscriber,
	"ALTER SUBSCRIPTION s CONNECTION '${\ $new->connstr } dbname=postgres';
	 ALTER SUBSCRIPTION s ENABLE");
wait_until($subscriber, 'SELECT count(*) > 0 FROM log WHERE n = 22');
is(sql($subscriber, $rows), join(' ', 0 .. 22), 'every row arrived once');
is(sql($subscriber, $rows), sql($new, $rows), 'the tables are equal');

done_testing();
