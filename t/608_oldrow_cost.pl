# Rebuilding old rows spills beyond logical_decoding_work_mem, and costs nothing
# for tables and queries that do not need it.  temp_file_limit shows who spills.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Twins;
use Test::More;

my $node = start_node('main');
my $session = session($node);

$session->query(<<'SQL');
CREATE TABLE large AS SELECT i AS id, repeat(md5(i::text), 5) AS v FROM generate_series(1, 20000) i;
CREATE TABLE small AS SELECT * FROM large WHERE id <= 10;
CHECKPOINT;
SQL
my $start = mark($node);
$session->query(
	'DELETE FROM large WHERE id % 10 = 0; DELETE FROM small; DELETE FROM large'
);

sub count_right
{
	my ($table) = @_;

	return <<"SQL";
SELECT count(DISTINCT old_row->>'id') FROM slotctl.changes('$start', tables => '{$table}')
WHERE old_row->>'v' = repeat(md5(old_row->>'id'), 5)
SQL
}

my $tight = "SET work_mem = '64MB'; SET logical_decoding_work_mem = '64kB';";

is(sql($node, $tight . count_right('large')),
	20000, 'rows come back from disk');
is($session->query('SELECT count(*) FROM pg_ls_tmpdir()'),
	0, 'no file is left');

set_config($node, temp_file_limit => "'256kB'");
is(sql($node, "SET work_mem = '64MB';" . count_right('large')),
	20000, 'nothing spills while memory suffices');
fails_with($node, $tight . count_right('large'),
	'53400', qr/temp_file_limit/, 'what spills obeys temp_file_limit');
is(sql($node, $tight . count_right('small')), 10,
	'other tables cost nothing');
is( sql($node,
		$tight
		  . "SELECT count(xid) FROM slotctl.change_log WHERE commit_lsn >= '$start'"
	),
	20010,
	'nor does a query without old rows');

# So many partitions that they catch up together, but without the large table.
$session->query('CREATE TABLE parted (LIKE large) PARTITION BY LIST (id)');
$session->query("CREATE TABLE part_$_ PARTITION OF parted FOR VALUES IN ($_)")
  for 1 .. 10;
$start = mark($node);
$session->query(<<'SQL');
INSERT INTO parted SELECT i, repeat(md5(i::text), 5) FROM generate_series(1, 10) i;
INSERT INTO large SELECT i, repeat(md5(i::text), 5) FROM generate_series(1, 10000) i;
INSERT INTO parted SELECT * FROM parted;
DELETE FROM parted;
SQL
is(sql($node, $tight . count_right('parted')),
	10, 'nor do others beside many partitions');
set_config($node, temp_file_limit => 'DEFAULT');

# Tables that are first asked about one after another, their WAL interleaved.
my @tables = map { "t$_" } 1 .. 40;

prepare_twins($session);
create_twins($session, join ';',
	map { "CREATE TABLE $_ (id int, v text)" } @tables);
$start = mark($node);
for my $id (1 .. 3)
{
	on_twins(
		$session,
		join ';',
		map { "INSERT INTO $_ VALUES ($id, '$_' || noise($id, 3000))" }
		  @tables);
}
on_twins($session, join ';', map { "DELETE FROM $_" } @tables);
create_twins($session, "CREATE TABLE latest AS SELECT 1 AS id");
on_twins($session, 'DELETE FROM latest');
same_old_rows($session, $start, 'many tables', rows => 121);

done_testing();
