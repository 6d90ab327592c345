# Conditions on change_log limit the WAL that is read, and reading writes none.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $session = session($node);
my @batches;

$session->query('CREATE TABLE t (batch int, n int)');
for my $batch (0 .. 9)
{
	$session->query(
		"SELECT slotctl.mark();
		 INSERT INTO t SELECT $batch, generate_series(1, 1000)");
	@{ $batches[$batch] }{qw(xid time)} = split /\|/,
	  $session->query(
		"SELECT xmin, clock_timestamp() FROM t WHERE batch = $batch LIMIT 1");
}
$session->query('SELECT slotctl.mark()');

# The bytes of WAL in the scan's range, and the rows that it gave.
sub scan
{
	my ($query) = @_;
	my $plan =
	  decode_json($session->query("EXPLAIN (ANALYZE, FORMAT JSON) $query"));

	return @{ $plan->[0]{Plan} }{ 'Range Size', 'Actual Rows' };
}

my $select = 'SELECT * FROM slotctl.change_log WHERE';
my ($window) = scan("$select true");
my $lsn = $session->query(
	"SELECT commit_lsn FROM slotctl.change_log WHERE xid = $batches[5]{xid} LIMIT 1"
);

$session->query(
	"SET plan_cache_mode = force_generic_plan;
	 PREPARE between_times AS $select commit_time > \$1 AND commit_time < \$2");
for my $query (
	"$select commit_lsn = '$lsn'",
	"$select xid = $batches[5]{xid}",
	"$select commit_time BETWEEN '$batches[4]{time}' AND '$batches[5]{time}'",
	"$select commit_time > now() - (now() - '$batches[8]{time}')",
	"$select commit_time > (SELECT timestamptz '$batches[8]{time}')",
	"EXECUTE between_times('$batches[4]{time}', '$batches[5]{time}')")
{
	my ($bytes, $rows) = scan($query);

	cmp_ok($rows, '==', 1000, "one batch from $query");
	cmp_ok($bytes, '<', $window / 3, 'out of a small part of the window');
}

warns_with(
	$node, "$select $_ LIMIT 1",
	'55000',
	qr/does not reach as far back/,
	"$_ is before the window"
) for "commit_lsn >= '0/1'", "commit_time > '2001-01-01'";
is((attempt($node, "$select commit_lsn = '$lsn' LIMIT 1"))[1],
	'', 'a bound within the window gives no warning');

# A transaction that was open across marks is still found.
my $long = session($node);
my $xid = $long->query('BEGIN; INSERT INTO t VALUES (-1) RETURNING xmin');
$session->query('INSERT INTO t VALUES (10); SELECT slotctl.mark()')
  for 1 .. 3;
$long->query('COMMIT');
$session->query('SELECT slotctl.mark()');
is( $session->query(
		"SELECT new_row->'batch' FROM slotctl.change_log WHERE xid = $xid"),
	-1,
	'a long transaction is found by its xid');

is( $session->query(
		'BEGIN READ ONLY;
		 SELECT count(*) > 10000 FROM slotctl.change_log;
		 SELECT pg_current_xact_id_if_assigned() IS NULL;
		 COMMIT'),
	"t\nt",
	'reading writes nothing');

# Far more rows than the queues hold: the workers must still be waiting.
for my $source ('slotctl.change_log',
	'slotctl.changes((SELECT oldest_lsn FROM slotctl.history))')
{
	$session->query(
		"INSERT INTO t SELECT 11, generate_series(1, 30000);
		 BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT * FROM $source; MOVE 10 IN c"
	);
	isnt(slot_names($node), '', "$source gives rows while it is decoding");
	$session->query('COMMIT');
	is(slot_names($node), '', 'and stops when the cursor is closed');
}

my $standby = start_standby('standby', $node);
my $start = mark($node);
sql($node, 'INSERT INTO t VALUES (12)');
$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));
my $query = "SELECT new_row->'batch' FROM slotctl.change_log
	WHERE commit_lsn >= '$start'";
if (major() >= 16)
{
	wait_until($standby, $query, is => 12);
	like(
		sql($standby, "SELECT slotctl.undo('$start')"),
		qr/DELETE FROM/,
		'change_log and undo() work on a standby');
}
else
{
	like(
		(attempt($standby, $query))[1],
		qr/ERROR: .*(?:recovery|standby)/,
		'a standby that cannot decode says so');
}

done_testing();
