# What undo costs without REPLICA IDENTITY FULL, in time and in memory.
package Bench::Undo;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server qw(slurp);
use Bench::Window;
use List::Util qw(max sum);

# A run is long enough to even out by itself.
my $runs = 1;

# Times the script for some of a schema's workload.  The answer is a digest of
# its statements, less the schema's name and the LSNs in its error messages.
sub timed_script
{
	my ($schema, $gigabytes) = @_;
	my $window = Bench::Window::shared();
	my ($start, $end) = $window->range($schema, $gigabytes);

	return timed(
		$window->server,
		"SELECT count(*), sum(hashtext(split_part(split_part(line, '$schema.', 2), ';', 1)))
		 FROM (SELECT slotctl.undo('$start', '$end') line) script");
}

my @seconds;

# The seconds for a gigabyte under DEFAULT identity, and under FULL.
sub seconds_for_gigabyte
{
	@seconds = race(
		$runs,
		sub { timed_script(keyed => 1) },
		sub { timed_script(whole => 1) }) if not @seconds;
	return @seconds;
}

sub script
{
	my $window = Bench::Window::shared();
	my $size = $window->server->megabytes_between($window->range(keyed => 1));

	return report_slowdown("undo of $size MB, DEFAULT identity : FULL",
		seconds_for_gigabyte(), 2);
}

# The private memory of a backend and its decoders, in MB.
sub megabytes
{
	my ($server, $backend) = @_;
	my $parent = $server->postmaster;
	my @decoders =
	  grep { slurp("/proc/$_/cmdline") =~ /decoder for PID $backend\b/ }
	  split ' ', slurp("/proc/$parent/task/$parent/children");

	return sum(map { slurp("/proc/$_/status") =~ /^RssAnon:\s*(\d+)/m }
		  $backend, @decoders) / 1024;
}

# Runs SQL in a new session.  Returns its output and the peak of its memory.
sub watched
{
	my ($server, $sql) = @_;
	my $session = $server->session;
	my $peak = 0;

	$session->start($sql);
	$peak = max($peak, megabytes($server, $session->pid))
	  until $session->has_answered(0.01);
	return ($session->output, $peak);
}

# The query for the rows of a large table.
sub rows
{
	my ($count) = @_;

	return
	  "SELECT g id, g * 0.01 amount, now() placed_at, repeat(md5(g::text), 3) address
		FROM generate_series(1, $count) g";
}

# Makes a table of them, with a key, and takes a checkpoint.
sub create_table
{
	my ($server, $table, $count) = @_;

	return $server->query(
		"CREATE TABLE $table AS @{[ rows($count) ]};
		 ALTER TABLE $table ADD PRIMARY KEY (id);
		 CHECKPOINT");
}

sub digest
{
	my ($server, $table) = @_;

	return $server->query("SELECT sum(hashtext(t::text)) FROM $table t");
}

# The peak memory of each of these functions for so many deleted rows.
sub peaks
{
	my ($rows, @functions) = @_;
	my $server =
	  Bench::Server->new('memory', 'slotctl.history_max_size = 64GB');
	my %peaks;

	create_table($server, 'deleted', $rows);

	# At this size, digest() would take as long as the undo.
	my $summary = 'SELECT count(*), sum(hash_record(t)) FROM deleted t';
	my $expected = $server->query($summary);
	my $start = $server->query('SELECT slotctl.mark()');
	my %sql = (
		undo =>
		  "SELECT count(*) FROM slotctl.undo('$start') line WHERE line LIKE 'INSERT%'",
		flashback => "SELECT slotctl.flashback('$start')");

	$server->query('DELETE FROM deleted');
	for my $function (@functions)
	{
		(my $count, $peaks{$function}) = watched($server, $sql{$function});
		same($count, $rows);
	}
	same($server->query($summary), $expected);
	$server->remove;
	return \%peaks;
}

sub memory
{
	my $rows = scaled(1_000_000);
	my $peaks = peaks($rows, qw(undo flashback));
	my $larger = peaks(10 * $rows, 'flashback')->{flashback};

	report(
		work => "$_ of $rows deleted rows, peak memory",
		ours => sprintf('%.0f MB', $peaks->{$_}),
		target => '< 256 MB',
		met => $peaks->{$_} < 256) for qw(undo flashback);
	return report(
		work => "flashback of @{[ 10 * $rows ]} : $rows, peak memory",
		ours => sprintf('%.0f MB', $larger),
		peer => sprintf('%.0f MB', $peaks->{flashback}),
		ratio => sprintf('%.2f', $larger / $peaks->{flashback}),
		target => '<= 1.1',
		met => $larger <= 1.1 * $peaks->{flashback});
}

1;
