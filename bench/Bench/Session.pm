# One psql connection.  Any error ends the benchmark.
package Bench::Session;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IO::Select;
use IPC::Open2;

my $end_of_output = "-- end of output --\n";

sub new
{
	my ($class, $connstr) = @_;
	my $self = bless {}, $class;

	$self->{psql} = open2($self->{out}, $self->{in},
		qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $connstr);
	$self->{pid} = $self->query('SELECT pg_backend_pid()');
	return $self;
}

# The backend's process ID.
sub pid { return shift->{pid} }

# Sends statements without waiting for them.
sub start
{
	my ($self, $sql) = @_;

	$self->{sql} = $sql;
	print { $self->{in} } "$sql;\n\\echo $end_of_output";
	return;
}

# Has output come, within so many seconds?
sub has_answered
{
	my ($self, $seconds) = @_;

	return scalar IO::Select->new($self->{out})->can_read($seconds);
}

# Waits for what start() sent, and returns its output.
sub finish
{
	my ($self) = @_;
	my $output = '';

	while (defined(my $line = readline $self->{out}))
	{
		return $output =~ s/\n\z//r if $line eq $end_of_output;
		$output .= $line;
	}
	croak "could not run: $self->{sql}";
}

sub query
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->finish;
}

sub DESTROY
{
	my ($self) = @_;

	local $? = 0;
	close $self->{in};
	waitpid $self->{psql}, 0;
	return;
}

1;
