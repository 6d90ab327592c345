# Consumers are down for so long that their slots pass max_slot_wal_keep_size.
# They come back and get every change once, with nobody called.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Archive qw(archive_node push_to_archive);
use SlotCtl::Stream  qw(receive);
use SlotCtl::Test;
use Test::More;

my $shop = archive_node(
	'shop', conf => "max_slot_wal_keep_size = 8MB
slotctl.history_max_size = 4MB
slotctl.history_retention = 7d");
my $warehouse = start_node('warehouse', preload => 0, extension => 0);

# Without a key, a row that came twice would show.
sql($shop,
	'CREATE TABLE t (id int, pad text); CREATE PUBLICATION shop FOR TABLE t');
sql($warehouse, "
	CREATE TABLE t (id int, pad text, note text);
	CREATE SUBSCRIPTION warehouse CONNECTION '"
	  . $shop->connstr . " dbname=postgres'
	PUBLICATION shop WITH (copy_data = false)");
sql($shop,
	"SELECT pg_create_logical_replication_slot('audit', 'test_decoding')");

my $last_id = 0;

sub add_rows
{
	my ($count) = @_;
	my $first = $last_id + 1;

	$last_id += $count;
	return sql($shop,
		"INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series($first, $last_id) g"
	);
}

add_rows(10);
my $audit = receive($shop, 'audit');
$shop->wait_for_catchup('warehouse');
$warehouse->stop;
wait_until_inactive($shop, 'warehouse');

# The weekend.  The column's rows in the catalogs come and go meanwhile.
for my $day (1 .. 3)
{
	sql($shop, "ALTER TABLE t ADD note text DEFAULT 'day $day'");
	add_rows(4000);
	sql($shop,
		'ALTER TABLE t DROP note; VACUUM FREEZE pg_attribute, pg_class; SELECT slotctl.mark(); CHECKPOINT'
	);
}
push_to_archive($shop);
wait_until(
	$shop,
	"SELECT string_agg(state, ' ') FROM slotctl.slots",
	is => 'in_archive in_archive');
wait_until($shop,
	"SELECT count(DISTINCT slot_name) = 2 FROM slotctl.slot_events WHERE event = 'restored'"
);
is( sql($shop, "
		SELECT DISTINCT slot_name, event FROM slotctl.slot_events
		WHERE event IN ('invalidated', 'restored') ORDER BY 1, 2"),
	"audit|invalidated\naudit|restored\nwarehouse|invalidated\nwarehouse|restored",
	'both slots lost their WAL, and came back');

my $monday = -s $shop->logfile;
$warehouse->start;
add_rows(10);
$audit .= receive($shop, 'audit');
ok( ids($audit) eq join(' ', 1 .. $last_id),
	'pg_recvlogical gets every row once, in order');
is(scalar(() = $audit =~ /note\[text\]:'day 2'/g),
	4000, 'with the columns of its time');

wait_until($warehouse, "SELECT max(id) = $last_id FROM t");
is( sql($warehouse, 'SELECT count(*), count(DISTINCT id), count(note) FROM t'
	),
	"$last_id|$last_id|12000",
	'so does the subscription');

await(
	'the subscription reads from pg_wal',
	sub {
		add_rows(1);
		mark($shop);
		sql($shop,
			"SELECT state FROM slotctl.slots WHERE slot_name = 'warehouse'")
		  eq 'ok';
	});
wait_until($warehouse, "SELECT count(*) = $last_id FROM t");
is( scalar(
		() =
		  slurp_file($shop->logfile, $monday) =~
		  /starting logical decoding for slot "warehouse"/g),
	1,
	'it has passed over to pg_wal in one connection');

done_testing();
