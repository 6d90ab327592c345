# Timing two contenders in turn, checking their answers, and printing a table.
package Bench::Measure;

use strict;
use warnings FATAL => 'all';

use Bench::Server qw(output_of slurp);
use Carp          qw(croak);
use Exporter 'import';
use List::Util  qw(max min sum0);
use Test::More  ();
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

## no critic (ProhibitAutomaticExportation)
our @EXPORT = qw(
  scaled median mean on_one_cpu timed repeat race same duration
  report report_speedup report_slowdown report_overhead print_heading print_summary
);

my $scale = $ENV{SCALE} || 1;
my $line = "%-52s %16s %16s %8s  %-9s %s\n";
my %verdicts = (met => 0, MISSED => 0);

# The test modules send standard output to a log file; this is the real one.
my $terminal;

die "SCALE must be a positive number, such as 0.1\n"
  if $scale !~ /^\d*\.?\d+$/
  or $scale == 0;

# A size of the full benchmark, as SCALE has it.
sub scaled { return max(1, int($_[0] * $scale + 0.5)) }

sub median
{
	my @values = @_;
	my @sorted = sort { $a <=> $b } @values;

	return ($sorted[ $#sorted / 2 ] + $sorted[ @sorted / 2 ]) / 2;
}

sub mean { return sum0(@_) / @_ }

# Calls a function, with all processes that it starts on the same CPU.
sub on_one_cpu
{
	my ($function) = @_;
	my ($cpus) = slurp('/proc/self/status') =~ /^Cpus_allowed_list:\s*(\S+)/m;

	output_of(qw(taskset -pc), $cpus =~ /(\d+)$/, $$);
	$function->();
	output_of(qw(taskset -pc), $cpus, $$);
	return;
}

# Runs SQL in a session or on a server, or else calls a function.  Returns a
# run: its seconds and its answer.
sub timed
{
	my ($runner, $sql) = @_;
	my $start = clock_gettime(CLOCK_MONOTONIC);
	my $answer = defined $sql ? $runner->query($sql) : $runner->();

	return {
		seconds => clock_gettime(CLOCK_MONOTONIC) - $start,
		answer => $answer
	};
}

# Ends the benchmark unless two answers are the same, and not empty.
sub same
{
	my ($one, $other) = @_;

	croak "the answers differ: \"$one\" and \"$other\"" if $one ne $other;
	croak "the answer is empty: \"$one\"" if $one =~ /^[0|]*$/;
	return;
}

# Calls a function that returns a run, with 1, 2, ...  Returns the seconds.
sub repeat
{
	my ($count, $contender) = @_;

	return [ map { $contender->($_)->{seconds} } 1 .. $count ];
}

# The same for several functions, which take turns and must answer alike.
sub race
{
	my ($count, @contenders) = @_;
	my @seconds = map { [] } @contenders;

	for my $round (1 .. $count)
	{
		my @runs = map { $_->($round) } @contenders;

		same($runs[0]{answer}, $_->{answer}) for @runs;
		push @{ $seconds[$_] }, $runs[$_]{seconds} for 0 .. $#runs;
	}
	return @seconds;
}

# The median of some seconds, and half the span of them all.
sub duration
{
	my ($runs) = @_;
	my $median = median(@$runs);
	my $text =
	  $median < 1
	  ? sprintf('%.1f ms', 1000 * $median)
	  : sprintf('%.2f s', $median);

	return $text if @$runs == 1;
	return sprintf '%s ~%.0f%%', $text,
	  50 * (max(@$runs) - min(@$runs)) / $median;
}

# Prints a line: work, ours, peer, ratio, and perhaps target with met.
sub report
{
	my (%row) = @_;
	my $verdict = $row{target} && ($row{met} ? 'met' : 'MISSED');

	$verdicts{$verdict}++ if $verdict;
	print {$terminal} sprintf($line,
		map { $_ // '' } @row{qw(work ours peer ratio target)}, $verdict) =~
	  s/ +$//r;
	return;
}

# We are to be at least "target" times as fast as the peer.
sub report_speedup
{
	my ($work, $ours, $peer, $target) = @_;
	my $ratio = median(@$peer) / median(@$ours);

	return report(
		work => $work,
		ours => duration($ours),
		peer => duration($peer),
		ratio => sprintf($ratio < 10 ? '%.2fx' : '%.0fx', $ratio),
		$target ? (target => ">= ${target}x", met => $ratio >= $target) : ());
}

# We may take at most "target" times as long as the peer.
sub report_slowdown
{
	my ($work, $ours, $peer, $target) = @_;
	my $ratio = median(@$ours) / median(@$peer);

	return report(
		work => $work,
		ours => duration($ours),
		peer => duration($peer),
		ratio => sprintf($ratio < 0.1 ? '%.4f' : '%.2f', $ratio),
		target => "<= $target",
		met => $ratio <= $target);
}

# We are to keep 99% of the peer's rate.  Each round has "ours" and "peer".  The
# geometric mean of their ratios must do so by two standard errors.
sub report_overhead
{
	my ($work, $format, @rounds) = @_;
	my @logs = map { log($_->{ours} / $_->{peer}) } @rounds;
	my $mean = mean(@logs);
	my $variance = sum0(map { ($_ - $mean)**2 } @logs) / $#logs;
	my $error = 2 * sqrt($variance / @logs);

	return report(
		work => sprintf('%s, +-%.3f', $work, $error),
		ours => sprintf($format, mean(map { $_->{ours} } @rounds)),
		peer => sprintf($format, mean(map { $_->{peer} } @rounds)),
		ratio => sprintf('%.3f', exp $mean),
		target => '>= 0.99',
		met => exp($mean - $error) >= 0.99);
}

# To be called before anything else is printed.
sub print_heading
{
	my @cpus = slurp('/proc/cpuinfo') =~ /^model name\s*: (.*)/mg;

	$terminal = Test::More->builder->output;
	Test::More->builder->output(\*STDOUT);
	print {$terminal} output_of(qw(pg_config --version)),
	  sprintf("%d x %s, SCALE=%s\n",
		scalar @cpus, $cpus[0] // 'unknown CPU', $scale),
	  "Times are medians; ~ is half the span of the runs.\n\n",
	  sprintf($line, qw(work ours peer ratio target), '');
	return;
}

sub print_summary
{
	print {$terminal} sprintf(
		"\nAll answers agreed. %d targets met, %d missed, in %d s.\n",
		@verdicts{qw(met MISSED)},
		time - $^T);
	return;
}

1;
