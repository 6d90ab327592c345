# However the rows are asked for, they are the same, and those of a slot.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Schema;
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main', conf => 'slotctl.mark_distance = 64kB');
my $schema = SlotCtl::Schema->new($node, identities => [qw(FULL DEFAULT)]);
my $session = session($node);

my $start = $session->query(
	"SELECT lsn FROM pg_create_logical_replication_slot('control', 'test_decoding')"
);
$schema->run(150, ddl => 1);

# A commit replayed from elsewhere carries its origin's time too.
$session->query(
	"CREATE TABLE replayed (a int);
	 SELECT pg_replication_origin_create('elsewhere');
	 SELECT pg_replication_origin_session_setup('elsewhere');
	 BEGIN;
	 SELECT pg_replication_origin_xact_setup('1/1', '2001-01-01');
	 INSERT INTO replayed VALUES (1);
	 COMMIT;
	 SELECT pg_replication_origin_session_reset();
	 SET slotctl.max_parallel_decoders = 1;
	 CREATE TEMP TABLE expected AS
	 SELECT * FROM slotctl.changes('$start') WITH ORDINALITY;");

is( $session->query(
		"SELECT count(*), min(commit_time) > '2002-01-01' FROM expected
		 WHERE table_name = 'replayed' AND op = 'insert'"),
	'1|t',
	'commit_time is the local one');
is( $session->query(
		"SELECT lsn, xid, format('%I.%I: %s', schema_name, table_name, upper(op))
		 FROM expected WHERE op <> 'ddl' ORDER BY ordinality"),
	$session->query(
		"SELECT lsn, xid, substring(data FROM '^table (.*?: [A-Z]{6})')
		 FROM pg_logical_slot_peek_changes('control', NULL, NULL)
		 WHERE data LIKE 'table %'"),
	'the rows and their order are those of an ordinary slot');
is( $session->query(
		'SELECT count(*) FROM (
		   SELECT change_no, row_number() OVER (PARTITION BY commit_lsn ORDER BY ordinality)
		   FROM expected) numbered WHERE change_no <> row_number'),
	0,
	'change_no counts from 1 in each transaction');

my @columns = qw(commit_lsn commit_time xid change_no lsn schema_name
  table_name op old_row new_row redo_sql undo_sql note);
my $table = $session->query(
	'SELECT table_name FROM expected GROUP BY 1 ORDER BY count(*) DESC LIMIT 1'
);

sub agrees
{
	my ($list, $source, $condition, $name) = @_;
	my $digest = "SELECT count(*), md5(string_agg(r::text, ',')) FROM";

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$session->query(
			"$digest (SELECT $list FROM $source WHERE $condition) r"),
		$session->query(
			"$digest (SELECT $list FROM expected WHERE $condition ORDER BY ordinality) r"
		),
		$name);
}

my $all = join ', ', @columns;
for my $decoders (1, 3)
{
	$session->query("SET slotctl.max_parallel_decoders = $decoders");
	agrees($all, "slotctl.changes('$start')", 'true', "$decoders: changes");
	agrees(
		$all, 'slotctl.change_log',
		"commit_lsn >= '$start'",
		"$decoders: change_log");
	for my $list ($all, 'lsn, op, redo_sql, new_row')
	{
		agrees(
			$list,
			"slotctl.changes('$start', tables => ARRAY[quote_ident('$table')])",
			"table_name = '$table'",
			"$decoders: one table");
		agrees(
			$list,
			'slotctl.change_log',
			"commit_lsn >= '$start' AND table_name = '$table' AND op = 'update'",
			"$decoders: one table's updates");
	}
}
agrees($_, "slotctl.changes('$start')", 'true', "$_ alone")
  for qw(change_no old_row new_row redo_sql undo_sql note);

done_testing();
