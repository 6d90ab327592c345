# The storage relations stay small, and cleaning them cancels no query on a standby.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($primary, $standby) = start_pair(
	'pair',
	conf => "slotctl.history_retention = 0\nslotctl.time_map_retention = 0",
	standby_conf => 'max_standby_streaming_delay = 0');
make_slot($primary, "cdc$_") for 1 .. 9;

# With entries this wide, index pages are emptied and used again within a few
# marks, as those of txn_lsn_time are within hours.
sql($primary,
	'CREATE INDEX wide ON slotctl.carried_slots (confirmed_flush_lsn) INCLUDE ('
	  . join(', ', ('slot_name') x 8)
	  . ')');

# Reading the catalogs prunes what CREATE EXTENSION has left in them.
sql($primary, 'VACUUM');
catch_up($primary, $standby);
my $report = session($standby);
$report->query(
	'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t');

# Each mark replaces the published rows of all ten slots.
my $writer = session($primary);
for my $id (1 .. 120)
{
	$writer->query("INSERT INTO t VALUES ($id)");
	$writer->query(
		"SELECT pg_replication_slot_advance(slot_name, pg_current_wal_flush_lsn())
		 FROM pg_replication_slots WHERE slot_name ~ '^cdc'");
	$writer->query('SELECT slotctl.mark()');
}
catch_up($primary, $standby);
wait_for_sync($primary, $standby, 'cdc');

unlike(
	slurp_file($standby->logfile),
	qr/conflict with recovery/,
	'the standby has had no conflict');
is($report->query('SELECT count(*) FROM t'), 0, 'and its query goes on');
is(sql($_, 'SELECT count(*) FROM slotctl.carried_slots'),
	10, $_->name . ' has one row for each slot')
  for $primary, $standby;

# The 1,200 rows that were written would fill more than 25 pages.
cmp_ok(
	sql($primary, "SELECT pg_relation_size('slotctl.carried_slots') / 8192"),
	'<=', 10, 'space is used again');
cmp_ok(sql($primary, "SELECT pg_relation_size('slotctl.wide') / 8192"),
	'<=', 60, 'in indexes too');
is( sql($primary,
		"SELECT sum(n_dead_tup + n_mod_since_analyze + n_ins_since_vacuum) FROM pg_stat_all_tables
		 WHERE schemaname = 'slotctl'"),
	0,
	'and autovacuum has no reason to come');

done_testing();
