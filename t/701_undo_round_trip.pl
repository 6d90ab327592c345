# On random tables under concurrent writers, redo_sql leads a copy of the start
# state to the end state, and every kind of undo leads back.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Schema;
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main', conf => 'slotctl.mark_distance = 64kB');
my $session = session($node);
my $other_settings =
  q{SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata';
	SET IntervalStyle = sql_standard; SET standard_conforming_strings = off;
	SET search_path = '';};

# A session in a new database that has the tables as they are now.
sub copy_database
{
	my ($dump) = run_command([ 'pg_dump', $node->connstr('postgres') ]);

	sql($node,
		'DROP DATABASE IF EXISTS copy WITH (FORCE); CREATE DATABASE copy');
	sql($node, $dump, db => 'copy');
	return session($node, db => 'copy');
}

for my $identities (['FULL'], ['DEFAULT'], [qw(FULL DEFAULT NOTHING)])
{
	$session->query('DROP SCHEMA public CASCADE; CREATE SCHEMA public');
	my $schema = SlotCtl::Schema->new($node, identities => $identities);
	my $checksums = $schema->checksums;
	my $before = $session->query($checksums);
	my $copy = copy_database();
	my $start = mark($node);

	$schema->run(150);
	$schema->finish;
	my $range = "'$start', '" . now_lsn($node) . "'";
	my $after = $session->query($checksums);
	my $count =
	  $session->query("SELECT count(*) FROM slotctl.changes($range)");

	my $redo =
	  $session->query("SELECT redo_sql FROM slotctl.changes($range)");
	my $undo = $session->query(
		"SELECT undo_sql FROM slotctl.changes($range)
		 ORDER BY commit_lsn DESC, change_no DESC");
	my $script = $session->query("SELECT slotctl.undo($range)");

	cmp_ok($count, '>', 100, "@$identities: the workload changed rows");
	is($copy->query($checksums), $before, 'the copy has the start state');
	is($copy->query("$other_settings $redo RESET ALL; $checksums"),
		$after, 'redo_sql gives it the end state');
	is($copy->query("$other_settings $script RESET ALL; $checksums"),
		$before, 'and the script of undo() takes it back');

	is( $session->query(
			"BEGIN; $other_settings $undo RESET ALL; $checksums ROLLBACK"),
		$before,
		'undo_sql gives the start state');
	is($session->query("SELECT slotctl.flashback($range)"),
		$count, 'flashback() undoes each change');
	is($session->query($checksums), $before, 'and gives the start state');
}

done_testing();
