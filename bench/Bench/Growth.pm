# The same work at one size and at ten times that.  Where the work grows, the
# time may grow 15 times; where it does not, the time may double.
package Bench::Growth;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server;
use Bench::Undo;

my $runs = 3;
my $quick_runs = 21;
my ($linear, $constant) = (15, 2);

# Calls a function with a size, then with ten times that.  It returns a list of
# what it has measured: a name, the growth allowed, and the seconds.
sub grow
{
	my ($what, $size, $measure) = @_;
	my @small = $measure->($size);
	my @large = $measure->(10 * $size);

	for my $i (0 .. $#small)
	{
		my ($name, $allowed, $seconds) = @{ $large[$i] };

		report_slowdown("$name, @{[ 10 * $size ]} $what : $size",
			$seconds, $small[$i][2], $allowed);
	}
	return;
}

# The seconds of a query, which must give this answer if one is named.
sub seconds_of
{
	my ($count, $server, $sql, $expected) = @_;

	return repeat(
		$count,
		sub {
			my $run = timed($server, $sql);

			same($run->{answer}, $expected) if defined $expected;
			return $run;
		});
}

sub range
{
	my ($large) = Bench::Undo::seconds_for_gigabyte();
	my $small =
	  repeat($runs, sub { Bench::Undo::timed_script(keyed => 0.1) });

	return report_slowdown('undo, ten times the range', $large, $small,
		$linear);
}

# Reads and undoes the given number of deletions.
sub read_and_undo
{
	my ($server, $start, $rows) = @_;
	my $range = "'$start', '" . $server->now . "'";

	return (
		[
			'changes',
			$linear,
			seconds_of(
				$runs, $server,
				"SELECT count(old_row) FROM slotctl.changes($range)", $rows)
		],
		[
			'undo', $linear,
			seconds_of(
				$runs,
				$server,
				"SELECT count(*) FROM (SELECT slotctl.undo($range) line) script WHERE line LIKE 'INSERT%'",
				$rows)
		]);
}

# Each table is made, filled and emptied within the range.
sub tables
{
	my ($server, $count) = @_;
	my $start = $server->query('CHECKPOINT; SELECT slotctl.mark()');
	my $for_each = sub {
		$server->query(
			"DO \$\$ BEGIN FOR i IN 1 .. $count LOOP
				EXECUTE format('$_[0]', 't_${count}_' || i); COMMIT;
			 END LOOP; END \$\$");
	};

	$for_each->('CREATE TABLE %I (id int PRIMARY KEY, name text)');
	$for_each->('INSERT INTO %I SELECT g, g FROM generate_series(1, 20) g');
	$for_each->('DELETE FROM %I');
	return read_and_undo($server, $start, 20 * $count);
}

sub slots
{
	my ($server, $count) = @_;
	my $start = $server->query('SELECT slotctl.mark()');

	$server->query(
		"SELECT count(slotctl.create_slot('s' || g, 'test_decoding', '$start'))
		 FROM generate_series(1 + (SELECT count(*) FROM slotctl.slots), $count) g"
	);
	return (
		[
			'mark', $linear,
			seconds_of($quick_runs, $server, 'SELECT slotctl.mark()')
		],
		[
			'the slots view',
			$linear,
			seconds_of(
				$quick_runs, $server,
				'SELECT count(failover_ready) FROM slotctl.slots', $count)
		],
		[
			'import_slots',
			$linear,
			seconds_of(
				$quick_runs,
				$server,
				'SELECT count(*) FROM slotctl.import_slots(slotctl.export_slots())',
				$count)
		]);
}

sub databases
{
	my ($server, $count) = @_;
	my @sessions;

	for my $name (map { "d$_" } 1 .. $count)
	{
		$server->query(
			"SELECT 'CREATE DATABASE $name' EXCEPT SELECT 'CREATE DATABASE ' || datname FROM pg_database \\gexec\n"
		);
		push @sessions, $server->session($name);
		$sessions[-1]->query(
			'CREATE EXTENSION IF NOT EXISTS pg_slotctl; SELECT slotctl.mark()'
		);
	}

	my $mark_all = sub { $_->query('SELECT slotctl.mark()') for @sessions };

	return [
		'a mark in each',
		$linear, repeat(2 * $runs + 1, sub { timed($mark_all) })
	];
}

sub marks
{
	my ($server, $count) = @_;
	my $old = 'SELECT create_lsn, create_time FROM slotctl.txn_lsn_time
		ORDER BY create_lsn OFFSET 1 LIMIT 1';

	$server->query(
		"SELECT count(slotctl.mark())
		 FROM generate_series((SELECT count(*) FROM slotctl.txn_lsn_time), $count)"
	);

	my ($lsn, $time) = split /\|/, $server->query($old);
	my %sql = (
		mark => 'SELECT slotctl.mark()',
		lsn_at => "SELECT slotctl.lsn_at('$time')",
		'the history view' => 'SELECT * FROM slotctl.history',
		create_slot => "SELECT pg_drop_replication_slot(slot_name)
			FROM slotctl.create_slot('s', 'test_decoding', '$lsn')");

	return
	  map { [ $_, $constant, seconds_of($quick_runs, $server, $sql{$_}) ] }
	  sort keys %sql;
}

sub all
{
	range();
	for (
		[ 'tables', 200, \&tables ],
		[ 'slots', 10, \&slots ],
		[ 'databases', 3, \&databases ],
		[ 'marks', 200, \&marks ])
	{
		my ($what, $size, $measure) = @$_;
		my $server = Bench::Server->new(
			'growth',
			'max_connections = ' . (100 + scaled(30)),
			'max_replication_slots = ' . (20 + scaled(100)));

		grow($what, scaled($size), sub { $measure->($server, @_) });
		$server->remove;
	}
	return;
}

1;
