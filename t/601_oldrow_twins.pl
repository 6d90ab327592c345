# One random workload on twin tables, one of each pair with REPLICA IDENTITY
# FULL: the old rows rebuilt from page images equal those that were logged.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use SlotCtl::Twins;
use Test::More;

seed();
my $node = start_node('main',
	conf => "wal_log_hints = on\nslotctl.mark_distance = 256kB");
my $main = session($node);
my @tables = qw(keyed unidentified parted);
my $columns =
  'id int, part int, n int, label text, big text, overwritten bool';

prepare_twins($main);
create_twins($main, <<"SQL");
CREATE TABLE keyed ($columns, PRIMARY KEY (id, part)) WITH (fillfactor = 70);
CREATE TABLE unidentified ($columns, UNIQUE (id, part));
ALTER TABLE unidentified REPLICA IDENTITY NOTHING;
CREATE TABLE parted ($columns, PRIMARY KEY (id, part)) PARTITION BY LIST (part);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES IN (0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1)
SQL

# Each writer keeps to the ids that leave its number modulo 3, so none waits.
my @writers =
  map { { number => $_, session => session($node), open => 0 } } 0 .. 2;
my $next_id = 0;

# NULL, inline, compressed inline, out of line, and compressed out of line.
sub big_value
{
	my $salt = int rand 1000;

	return <<"SQL";
CASE (id / 3 + $salt) % 16
  WHEN 0 THEN repeat('ab' || id, 1500)
  WHEN 1 THEN noise(id + $salt, 2100 + $salt * 5)
  WHEN 2 THEN repeat('a', 4000) || noise(id + $salt, 2600)
  WHEN 3 THEN NULL
  ELSE noise(id, $salt % 200) END
SQL
}

sub new_ids
{
	my ($writer, $count) = @_;

	$next_id += $count;
	return
	  map { 3 * $_ + $writer->{number} } $next_id - $count .. $next_id - 1;
}

sub statement
{
	my ($writer) = @_;
	my $table = pick(@tables);
	my $into = "$table (id, part, n, label, big)";
	my $divisor = 2 + int rand 9;
	my $some =
	  "id % 3 = $writer->{number} AND id / 3 % $divisor = "
	  . int rand $divisor;
	my $big = big_value();
	my $ids = join ',', new_ids($writer, 1 + int rand 60);
	my $fresh =
	  "SELECT id, id % 2, 0, 'new', $big FROM unnest(ARRAY[$ids]) id";

	return pick(
		"INSERT INTO $into $fresh",
		"COPY $table (id, part, label) FROM stdin;\n"
		  . join('', map { "$_\t0\tcopied $_\n" } split /,/, $ids)
		  . "\\.\nSELECT",
		"INSERT INTO $into $fresh UNION ALL "
		  . "SELECT id, part, 0, 'clash', NULL FROM $table WHERE $some "
		  . "ON CONFLICT (id, part) DO UPDATE SET label = 'clashed', overwritten = false",
		"UPDATE $table SET n = n + 1, overwritten = false WHERE $some",
		"UPDATE $table SET label = noise(n, id % 300), overwritten = false WHERE $some",
		"UPDATE $table SET big = $big, overwritten = true WHERE $some",
		"UPDATE $table SET part = 1 - part, overwritten = false WHERE $some",
		"DELETE FROM $table WHERE $some",
		"SELECT FROM $table WHERE $some FOR SHARE");
}

sub finish
{
	my ($writer, $how) = @_;

	$writer->{session}->query($how) if $writer->{open};
	$writer->{open} = 0;
	return;
}

sub write_something
{
	my $writer = pick(@writers);
	my $session = $writer->{session};
	my $undone = rand() < 0.1;

	$session->query('BEGIN') if not $writer->{open}++;
	$session->query('SAVEPOINT s') if $undone or rand() < 0.1;
	on_twins($session, statement($writer));
	$session->query('ROLLBACK TO s') if $undone;
	finish($writer, rand() < 0.15 ? 'ROLLBACK' : 'COMMIT') if rand() < 0.5;
	return;
}

my %added;

sub change_columns
{
	my $table = pick(@tables);

	finish($_, 'COMMIT') for @writers;
	on_twins($main,
		$added{$table}
		? "ALTER TABLE $table DROP COLUMN extra"
		: "ALTER TABLE $table ADD COLUMN extra text DEFAULT 'since $next_id'"
	);
	$added{$table} = !$added{$table};
	return;
}

my @starts;
for my $step (0 .. 239)
{
	my $dice = rand;

	push @starts, mark($node) if $step % 60 == 30;
	if    ($dice < 0.04) { $main->query('CHECKPOINT') }
	elsif ($dice < 0.10)
	{
		on_twins($main, 'VACUUM (TRUNCATE off) ' . pick(@tables));
	}
	elsif ($dice < 0.12) { change_columns() }
	else                 { write_something() }
}
finish($_, 'COMMIT')              for @writers;
on_twins($main, "DELETE FROM $_") for @tables;

for my $round (0 .. $#starts)
{
	my $decoders = 1 + $round % 2;
	my $memory = $round < 2 ? '64MB' : '64kB';

	$main->query("SET slotctl.max_parallel_decoders = $decoders;"
		  . "SET logical_decoding_work_mem = '$memory'");
	same_old_rows(
		$main, $starts[$round],
		"from start $round, with $decoders decoders and $memory",
		left_alone => 'big');
}

done_testing();
