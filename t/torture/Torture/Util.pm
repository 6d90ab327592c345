# Counting, complaining and running things, for all parts of the torture test.
package Torture::Util;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use POSIX qw(strftime);
use Test::More;

our @EXPORT_OK = qw(count peak counts complain trace outcome spawn);

my %counts;

sub count  { return $counts{ $_[0] } += $_[1] // 1 }
sub counts { return %counts }

sub peak
{
	my ($name, $value) = @_;

	$counts{$name} = $value if $value > ($counts{$name} // -1);
	return;
}

# Writes to the test's log, with a time to match against the servers' logs.
sub trace { return note strftime('%T ', localtime), @_ }

# Fails a test, and lets the run go on.
sub complain
{
	my ($what, $details) = @_;

	fail($what);
	diag strftime('%T ', localtime), $details;
	return;
}

# Runs SQL in a session, and a function while it is under way.  Returns the
# output, the messages, and the first error's SQLSTATE: empty if there was
# none, and "lost" if the connection was.
sub outcome
{
	my ($session, $sql, $meanwhile) = @_;

	$session->start("$sql;\n\\echo alive");
	$meanwhile->() if $meanwhile;
	my ($output, $messages) = $session->finish;

	# Perl would complain of a broken pipe on closing it.
	$session->{in}->clearerr;
	return ('', $messages, 'lost') unless $output =~ s/\n?alive\z//;
	return ($output, $messages, $messages =~ /\bERROR:  (\w{5}):/ ? $1 : '');
}

# Starts a program whose output goes to the test's log.  Returns its pid.
sub spawn
{
	my @command = @_;
	my $pid = fork // croak "could not fork: $!";

	return $pid if $pid;
	exec @command or POSIX::_exit(127);
}

1;
