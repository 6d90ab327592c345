# A base backup has marks but no keeper, so those marks prove nothing by themselves.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use File::Copy     qw(copy);
use PostgreSQL::Test::Cluster;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');

sql($node, <<'SQL');
CREATE TABLE t (id int);
SELECT pg_create_logical_replication_slot('consumer', 'test_decoding');
SQL
my $early = mark($node);
sql($node, 'INSERT INTO t VALUES (1); ALTER TABLE t RENAME id TO renamed');
mark($node);

my $standby = start_standby('standby', $node);
mark($node);
wait_for_history($standby);
is( sql($standby,
		"SELECT count(*) FROM pg_replication_slots WHERE plugin = 'pg_slotctl'"
	),
	1,
	'a standby makes its own keeper');
$standby->stop;

# With all the WAL at hand, only the catalog rows are in doubt.
my $clone = PostgreSQL::Test::Cluster->new('clone');
$clone->init_from_backup($node, 'standby');
$clone->append_conf('postgresql.conf', 'wal_keep_size = 64MB');
my ($first) = map { basename $_ } glob $clone->data_dir . '/pg_wal/0*';
for my $segment (grep { basename($_) lt $first }
	glob $node->data_dir . '/pg_wal/0*')
{
	copy($segment, $clone->data_dir . '/pg_wal')
	  or die "could not copy $segment: $!";
}
$clone->start;
wait_for_history($clone);

is(slot_names($clone), '', 'a server of its own has no slot but the keeper');
is( sql($clone,
		"SELECT oldest_lsn > '$early', slotctl.time_at('$early', exact => false) IS NOT NULL
		 FROM slotctl.history"),
	't|t',
	'its window starts anew, though it has the old marks');
fails_with(
	$clone,
	"VACUUM pg_attribute; SELECT slotctl.create_slot('s', 'test_decoding', '$early')",
	'55000',
	qr/DETAIL: .*table (public\.)?t\b/,
	'a position before DDL is refused, since nothing held the catalog rows');

my $start = now_lsn($clone);
sql($clone,
	"INSERT INTO t VALUES (2); ALTER TABLE t RENAME renamed TO again; VACUUM pg_attribute;
	 SELECT slotctl.create_slot('s', 'test_decoding', '$start')");
is( peek($clone, 's'),
	'table public.t: INSERT: renamed[integer]:2',
	'one in the new window is exact');

done_testing();
