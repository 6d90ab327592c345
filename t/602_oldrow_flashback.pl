# Flashback and undo take tables that nobody prepared back to where they were.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Twins;
use Test::More;

seed();
my $node = start_node('main');
my $session = session($node);
my @tables = qw(keyed keyless indexed unidentified);

prepare_twins($session);
$session->query(<<'SQL');
CREATE TABLE keyed (id int PRIMARY KEY, n numeric, f float8, doc jsonb, big text);
CREATE TABLE keyless (LIKE keyed);
CREATE TABLE indexed (LIKE keyed);
CREATE UNIQUE INDEX by_id ON indexed (id);
ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_id;
CREATE TABLE unidentified (LIKE keyed INCLUDING ALL);
ALTER TABLE unidentified REPLICA IDENTITY NOTHING;
SQL

my $next_id = 1;

sub insert
{
	my ($table, $count) = @_;

	$next_id += $count;
	return <<"SQL";
INSERT INTO $table
SELECT i, i / 7.0, nullif(i % 5, 0) * 0.1, jsonb_build_object('i', i),
       noise(i, CASE WHEN i % 11 = 0 THEN 5000 ELSE 20 END)
FROM generate_series($next_id - $count, $next_id - 1) i
SQL
}

sub statement
{
	my $table = $tables[ rand @tables ];
	my $some = 'id % 7 = ' . int rand 7;
	my @choices = (
		insert($table, 20),
		"UPDATE $table SET n = n * 3, f = NULL WHERE $some",
		"UPDATE $table SET id = -id, doc = 'null' WHERE $some",
		"UPDATE $table SET big = noise(id + $next_id, 6000) WHERE $some AND id % 3 = 0",
		"UPDATE $table SET big = NULL WHERE $some",
		"DELETE FROM $table WHERE $some",
		"BEGIN; DELETE FROM $table; ROLLBACK",
		"VACUUM $table",
		'CHECKPOINT');

	return $choices[ rand @choices ];
}

sub checksums
{
	return $session->query(
		join ' UNION ALL ',
		map {
			"SELECT count(*), md5(string_agg(t::text, ',' ORDER BY id)) FROM $_ t"
		} @tables);
}

$session->query(insert($_, 300)) for @tables;

for my $way (qw(flashback undo))
{
	$session->query('CHECKPOINT');
	$session->query(statement()) for 1 .. 10;

	my $before = checksums();
	my $start = mark($node);

	$session->query(statement()) for 1 .. 60;
	$session->query("DELETE FROM $tables[rand @tables]");
	isnt(checksums(), $before, "the tables changed before $way");

	my $output = $session->query("SELECT slotctl.$way('$start')");
	$session->query($output) if $way eq 'undo';
	is(checksums(), $before, "$way restores them");
}

done_testing();
