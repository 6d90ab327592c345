# One psql connection that stays open: for open transactions, for statements
# that block, and for loops, where it is far cheaper than a psql per statement.
package SlotCtl::Session;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use File::Temp;
use IO::Select;
use IPC::Open3;
use PostgreSQL::Test::Utils;

my $end_of_output = '-- end of output --';

# Made before a test seeds rand(): temporary names draw on it, and draw again if
# another test with the same seed has taken them.
my $directory = File::Temp->newdir;
my $sessions = 0;

# Connects to the node.  Options: db, user.
sub new
{
	my ($class, $node, %opt) = @_;
	my $name = "$directory/" . ++$sessions;
	my $self = bless { script => "$name.sql", messages => "$name.out" },
	  $class;
	my $connstr = $node->connstr($opt{db} // 'postgres');

	$connstr .= " user=$opt{user}" if $opt{user};
	open my $messages, '>>', $self->{messages} or croak $!;
	$self->{psql} = open3(
		$self->{in}, $self->{out},
		'>&' . fileno $messages,
		qw(psql -XAtq -v VERBOSITY=verbose -d), $connstr);
	close $messages;
	$self->{pid} = $self->query('SELECT pg_backend_pid()');
	return $self;
}

# The backend's process ID.
sub pid { return shift->{pid} }

# Sends statements without waiting for them; finish() collects the outcome.
sub start
{
	my ($self, $sql) = @_;

	truncate $self->{$_}, 0 for qw(script messages);
	append_to_file($self->{script}, $sql);
	print { $self->{in} } "\\i '$self->{script}'\n\\echo '$end_of_output'\n";
	return;
}

# Has output of what start() sent come, within so many seconds?
sub has_answered
{
	my ($self, $seconds) = @_;

	return scalar IO::Select->new($self->{out})->can_read($seconds);
}

# Waits for what start() sent.  Returns its output, and its errors, warnings
# and notices, each with its SQLSTATE.
sub finish
{
	my ($self) = @_;
	my $output = '';

	local $SIG{ALRM} = sub {
		kill 'TERM', $self->{psql};
		croak 'timed out running: ' . slurp_file($self->{script});
	};
	alarm $PostgreSQL::Test::Utils::timeout_default;
	while (defined(my $line = readline $self->{out}))
	{
		last if $line eq "$end_of_output\n";
		$output .= $line;
	}
	alarm 0;
	chomp $output;
	return ($output, slurp_file($self->{messages}));
}

# Runs statements, going on after an error; returns what finish() does.
sub attempt
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->finish;
}

# Waits for what start() sent, and returns its output.  Dies if any of it fails.
sub output
{
	my ($self) = @_;
	my ($output, $messages) = $self->finish;

	croak "$messages while running: " . slurp_file($self->{script})
	  if $messages =~ /\b(?:ERROR|FATAL|PANIC|error):/
	  or not defined $self->{pid} and $output eq '';
	return $output;
}

# Runs statements and returns their output.  Dies if any of them fails.
sub query
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->output;
}

# Disconnects, also in the middle of a statement.
sub quit
{
	my ($self) = @_;
	my $psql = delete $self->{psql} or return;

	local $? = 0;
	kill 'TERM', $psql;
	waitpid $psql, 0;
	return;
}

sub DESTROY { return shift->quit }

1;
