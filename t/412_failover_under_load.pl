# Roles change while sessions write and new connections race the promotion.
use strict;
use warnings FATAL => 'all';

use List::Util qw(uniq);
use PostgreSQL::Test::Cluster;
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($primary, $standby) = start_pair('load',
	conf => "wal_keep_size = 64MB\nslotctl.mark_interval = 100ms");
sql($primary, 'CREATE SEQUENCE next_id');

# Commits, with DDL now and then, until the server stops.
sub start_writer
{
	my $writer = session($primary);

	$writer->start(<<'SQL');
DO $$BEGIN LOOP
	INSERT INTO t VALUES (nextval('next_id'));
	PERFORM pg_sleep(0.005);
	IF currval('next_id') % 20 = 0 THEN
		CREATE TEMP TABLE brief () ON COMMIT DROP;
	END IF;
	COMMIT;
END LOOP; END$$
SQL
	return $writer;
}

my @seen;
for my $turn (1 .. 3)
{
	my @writers = map { start_writer() } 1 .. 2;

	for (1 .. 2)
	{
		my $rows = sql($primary, 'SELECT count(*) FROM t');

		wait_until($primary, "SELECT count(*) > $rows + 20 FROM t");
		push @seen, split ' ', consume($primary, 'cdc');
	}
	wait_until($standby, "SELECT failover_ready FROM slotctl.slots");
	$primary->stop;
	$_->quit for @writers;

	# Each try is a new connection, which reads if it finds a primary.
	sql($standby, 'SELECT pg_promote(wait => false)');
	my $read = '';
	$read = sql(
		$standby,
		"SELECT NOT pg_is_in_recovery() AS promoted \\gset
		 \\if :promoted
		 SELECT 'read', string_agg(data, ' ') FROM pg_logical_slot_get_changes('cdc', NULL, NULL);
		 \\endif") until $read;
	push @seen, split ' ', ids($read);

	($primary, $standby) = ($standby, $primary);
	is( join(' ', sort { $a <=> $b } uniq @seen),
		sql($primary, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM t"),
		"switchover $turn loses nothing");
	follow($standby, $primary);
	mark($primary);
	wait_for_sync($primary, $standby, 'cdc');
}
is(slot_names($standby), 'cdc', 'the demoted server has just the copy');

# The consumer of an idle primary confirms the base backup, and nothing else happens.
my $late = start_standby('late', $primary);
consume($primary, 'cdc');
wait_until($late, 'SELECT failover_ready FROM slotctl.slots');

# A server restored to before the export lacks what the consumer has confirmed.
$primary->backup('before');
insert($primary, -1);
consume($primary, 'cdc');
my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($primary, 'before');
$restored->append_conf('postgresql.conf', "primary_conninfo = ''");
$restored->set_standby_mode;
$restored->start;
$restored->promote;
insert($restored, -2);
sql($restored,
	'SELECT pg_switch_wal(); INSERT INTO t VALUES (-3); SELECT pg_switch_wal()'
);
like(
	import_slots($restored, export_slots($primary)),
	qr/^cdc\|refused\|.*past the switchpoint/,
	'a restore to before the export refuses it');

done_testing();
