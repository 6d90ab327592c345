# Making a slot, moving one, and finding a time, near the end of the window.
package Bench::Positions;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Window;
use Carp qw(croak);

my $runs = 3;

# Our time depends on how far a position is from a mark, so it takes many.
my $quick_runs = 25;

# The commits of "count" transactions spread over the last 50MB before "end",
# at most its last quarter: the LSN and the time of each.
sub commits_near
{
	my ($server, $start, $end, $count) = @_;
	my $commits = $server->query(
		"SELECT DISTINCT ON (part) commit_lsn, to_char(commit_time, 'YYYY-MM-DD HH24:MI:SS.US')
		 FROM (SELECT commit_lsn, commit_time, ntile($count) OVER (ORDER BY commit_lsn) part
			   FROM slotctl.changes('$end'::pg_lsn - least(50 * 2 ^ 20, ('$end'::pg_lsn - '$start') / 4)::int,
									'$end')
			   WHERE table_name = 'refunds') c
		 ORDER BY part, commit_lsn");

	return map { [ split /\|/ ] } split /\n/, $commits;
}

# Times SQL that leaves slot "s".  The answer is how that slot's stream begins.
sub placed
{
	my ($server, $sql) = @_;
	my $run = timed($server, $sql);

	$run->{answer} = $server->query(
		"SELECT count(*), md5(string_agg(lsn || data, ''))
		 FROM pg_logical_slot_peek_changes('s', NULL, 1000, 'format-version', '2')"
	);
	$server->query("SELECT pg_drop_replication_slot('s')");
	return $run;
}

# The seconds that create_slot() and seek_slot() take for each position.
sub make_and_seek
{
	my ($server, $start, @positions) = @_;
	my (@make, @seek);

	for my $lsn (map { $_->[0] } @positions)
	{
		push @make,
		  timed($server,
			"SELECT slotctl.create_slot('s', 'wal2json', '$lsn')");
		$server->query("SELECT slotctl.seek_slot('s', '$start')");
		push @seek, timed($server, "SELECT slotctl.seek_slot('s', '$lsn')");
		$server->query("SELECT pg_drop_replication_slot('s')");
	}
	return map {
		[ map { $_->{seconds} } @$_ ]
	} \@make, \@seek;
}

sub slot
{
	my $window = Bench::Window::shared();
	my $server = $window->server;
	my ($start, $end) = $window->range(keyed => 0.2);
	my $small = $server->megabytes_between($start, $end);
	my ($small_make, $small_seek) = make_and_seek($server, $start,
		commits_near($server, $start, $end, $quick_runs));

	($start, $end) = $window->fill;

	my $large = $server->megabytes_between($start, $end);
	my @commits = commits_near($server, $start, $end, $quick_runs);
	my ($make, $seek) = make_and_seek($server, $start, @commits);
	my $copy =
	  "SELECT pg_copy_logical_replication_slot('keyed_wal2json', 's');";

	my ($peer) = race(
		$runs,
		sub {
			placed($server,
				"$copy SELECT pg_replication_slot_advance('s', '$commits[$_[0]][0]')"
			);
		},
		sub {
			placed($server,
				"SELECT slotctl.create_slot('s', 'wal2json', '$commits[$_[0]][0]')"
			);
		},
		sub {
			placed($server,
				"$copy SELECT slotctl.seek_slot('s', '$commits[$_[0]][0]')");
		});

	report_speedup("create_slot, $large MB window : copy and advance",
		$make, $peer, 30);
	report_speedup("seek_slot, $large MB window : copy and advance",
		$seek, $peer, 30);
	report_slowdown("create_slot, $large MB : $small MB",
		$make, $small_make, 1.5);
	report_slowdown("seek_slot, $large MB : $small MB",
		$seek, $small_seek, 1.5);
	return;
}

# The first commit at or after a time, from the output of pg_waldump.
sub search_waldump
{
	my ($server, $start, $end, $time) = @_;
	my $found;

	local $ENV{TZ} = 'UTC';
	open my $dump, '-|', $server->waldump($start, $end, qw(-r Transaction))
	  or croak "could not run pg_waldump: $!";
	while (not defined $found and my $line = <$dump>)
	{
		$found = "$1/$2"
		  if $line =~ m{lsn: (\w+)/0*(\w+), .* COMMIT (\S+ \S+)}
		  and $3 ge $time;
	}
	close $dump;
	return $found;
}

sub time_to_lsn
{
	my $window = Bench::Window::shared();
	my $server = $window->server;
	my ($start, $end) = $window->fill;
	my @times =
	  map { $_->[1] } commits_near($server, $start, $end, $quick_runs);
	my $lsn_at =
	  sub { timed($server, "SELECT slotctl.lsn_at('$times[$_[0] - 1]')") };
	my ($peer) = race(
		$runs,
		sub {
			my $time = $times[ $_[0] - 1 ];

			timed(sub { search_waldump($server, $start, $end, $time) });
		},
		$lsn_at);
	my $size = $server->megabytes_between($start, $end);

	return report_speedup(
		"lsn_at, $size MB window : pg_waldump",
		repeat($quick_runs, $lsn_at),
		$peer, 100);
}

1;
