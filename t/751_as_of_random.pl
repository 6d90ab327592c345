# as_of() equals copies of the tables that were saved at random moments, while
# transactions overlap, columns come and go, and VACUUM reuses tuple addresses.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive qw(archive_node push_to_archive);
use SlotCtl::Test;
use Test::More;

seed();

my $node = archive_node('main',
	conf => "work_mem = 64kB\nslotctl.mark_distance = 64kB");
my $admin = session($node);
my @writers = map { session($node) } 1 .. 3;
my @tables = qw(keyed keyless whole parted);
my $columns = 'id int, n int, big text';

$_->query('SET lock_timeout = 5') for $admin, @writers;
$admin->query("
	CREATE TABLE keyed ($columns, PRIMARY KEY (id));
	CREATE TABLE keyless ($columns);
	CREATE TABLE whole ($columns);
	ALTER TABLE whole REPLICA IDENTITY FULL;
	CREATE TABLE parted ($columns) PARTITION BY HASH (n);
	CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE part1 (big text, gone int, n int, id int);
	ALTER TABLE part1 DROP gone;
	ALTER TABLE parted ATTACH PARTITION part1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);"
);
$admin->query("
	ALTER TABLE $_ ALTER big SET STORAGE EXTERNAL;
	INSERT INTO $_ SELECT g, g % 7, repeat(md5(g::text), g % 3 * 100) FROM generate_series(1, 150) g;"
) for @tables;
$admin->query(
	'INSERT INTO keyless TABLE keyless; CHECKPOINT; SELECT slotctl.mark()');

my $serial = 1000;
my %is_open;

# One process drives all sessions, so a statement that meets a lock times out.
sub try_to
{
	my ($session, $sql) = @_;
	my (undef, $messages) = $session->attempt($sql);

	die "$messages while running: $sql" if $messages =~ /ERROR:  (?!55P03)/;
	return $messages !~ /ERROR/;
}

sub some_dml
{
	my $table = pick(@tables);
	my $rows = 'id % 29 = ' . int rand 29;
	my $id = $serial += 5;

	return pick(
		("UPDATE $table SET n = n + 1 WHERE $rows") x 3,
		"UPDATE $table SET big = repeat('$id', 800) WHERE $rows",
		"UPDATE $table SET big = NULL WHERE $rows",
		"DELETE FROM $table WHERE $rows",
		"SELECT count(*) FROM (SELECT FROM $table WHERE $rows FOR SHARE) locked",
		"INSERT INTO $table (id, n, big) VALUES ($id, $id, repeat('$id', 900))",
		"INSERT INTO keyed (id, n) VALUES (1 + $id % 199, 0) ON CONFLICT (id) DO UPDATE SET n = $id",
		"COPY $table (id, n) FROM STDIN;\n"
		  . join('', map { $id + $_ . "\t$_\n" } 1 .. 4) . "\\.\n");
}

sub step
{
	my $writer = pick(@writers);
	my $table = pick(@tables);
	my $dice = rand;

	return try_to(
		$admin,
		pick(
			'CHECKPOINT',
			'SELECT slotctl.mark()',
			("VACUUM (FREEZE, TRUNCATE off) $table") x 3)) if $dice < 0.15;
	return try_to($admin,
		"DO 'BEGIN ALTER TABLE $table ADD extra int DEFAULT 1; ALTER TABLE $table DROP extra; END'"
	) if $dice < 0.18;
	return $writer->query(
		pick(
			('COMMIT') x 4,
			'ROLLBACK', "PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'")
	) if $dice < 0.5 and delete $is_open{$writer};

	$writer->query('BEGIN') unless $is_open{$writer}++;
	$writer->query('SAVEPOINT s');
	$writer->query('ROLLBACK TO s')
	  if not try_to($writer, some_dml())
	  or rand() < 0.1;
	return;
}

# This one has no lock_timeout, since as_of() can wait for a mark's commit.
my $reader = session($node);

sub rows_of
{
	my ($source) = @_;

	return $reader->query(
		"SELECT id, n, md5(big) FROM $source ORDER BY 1, 2, 3");
}

my @copies;
for (1 .. 8)
{
	step() for 0 .. 10 + rand 60;
	push @copies,
	  {
		lsn => $admin->query('SELECT pg_current_wal_insert_lsn()'),
		map { $_ => rows_of($_) } @tables
	  };
}

# Some transactions are still open, and others commit meanwhile.
sub compare
{
	my ($name, @chosen) = @_;

	for my $copy (@chosen)
	{
		step() for 1 .. 5;
		is_deeply(
			[
				map {
					split /\n/,
					  rows_of("slotctl.as_of(NULL::$_, '$copy->{lsn}')")
				} @tables
			],
			[ map { split /\n/, $copy->{$_} } @tables ],
			"$name at $copy->{lsn}");
	}
	return;
}

isnt(rows_of($_), $copies[0]{$_}, "$_ has changed") for @tables;
compare('the tables', @copies);

$_->query('COMMIT') for grep { delete $is_open{$_} } @writers;
set_config($node, 'slotctl.history_max_size' => 1);
push_to_archive($node);
compare('through the archive', @copies[ 0, 4 ]);

done_testing();
