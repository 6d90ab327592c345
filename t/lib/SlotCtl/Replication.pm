# A minimal client of the replication protocol, for what pg_recvlogical cannot
# be made to send.  It needs trust authentication on a unix socket.
package SlotCtl::Replication;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IO::Socket::UNIX;
use PostgreSQL::Test::Utils;
use SlotCtl::Wal qw(lsn_number);

my $protocol_version = 3 << 16;

# Opens a logical replication connection to database postgres.
sub new
{
	my ($class, $node) = @_;
	my $socket =
		 IO::Socket::UNIX->new($node->host . '/.s.PGSQL.' . $node->port)
	  or croak "could not connect: $!";
	my $self = bless { socket => $socket }, $class;

	$self->_send(
		'', pack 'N(Z*)*', $protocol_version,
		user => scalar getpwuid $<,
		database => 'postgres',
		replication => 'database',
		'');
	$self->_read_until('Z');
	return $self;
}

sub _send
{
	my ($self, $type, $body) = @_;

	print { $self->{socket} } $type, pack('N', 4 + length $body), $body;
	return;
}

# Skips messages up to one of the types, and returns its type and body.
sub _read_until
{
	my ($self, @wanted) = @_;
	my ($type, $body) = ('', '');

	local $SIG{ALRM} = sub { croak "no message of type @wanted has come" };
	alarm $PostgreSQL::Test::Utils::timeout_default;
	while (!grep { $_ eq $type } @wanted)
	{
		read $self->{socket}, my $header, 5 or croak "disconnected: $body";
		($type, my $length) = unpack 'aN', $header;
		read $self->{socket}, $body, $length - 4;
	}
	alarm 0;
	return ($type, $body);
}

# Asks to stream from the LSN, or else from the slot's own position.  Does not
# wait for an answer.
sub start_stream
{
	my ($self, $slot, $start) = @_;

	$start //= '0/0';
	return $self->_send('Q', "START_REPLICATION SLOT $slot LOGICAL $start\0");
}

# Waits for the answer to start_stream().  False if that is an error.
sub has_started
{
	my ($self) = @_;

	return ($self->_read_until(qw(W E)))[0] eq 'W';
}

# Reports the LSN as written, flushed and applied.
sub confirm
{
	my ($self, $lsn) = @_;

	return $self->_send('d', pack 'aQ>4C', 'r', (lsn_number($lsn)) x 3, 0, 0);
}

# Discards the stream up to an error, and returns the error's fields as lines.
sub read_until_error
{
	my ($self) = @_;

	return ($self->_read_until('E'))[1] =~ tr/\0/\n/r;
}

# Asks the server to end the connection.
sub terminate
{
	my ($self) = @_;

	return $self->_send('X', '');
}

# Ends the connection with no goodbye.
sub disconnect
{
	my ($self) = @_;

	return close $self->{socket};
}

1;
