# Debezium's embedded engine with a file for its offset, as "make test-debezium"
# sets it up.  It captures table t (id int) through the pgoutput slot
# "orders_cdc", as the role "debezium".
package SlotCtl::Debezium;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_blocks doc_sql);
use SlotCtl::Test;

our @EXPORT_OK = qw($LOOPBACK);

# For the postgresql.conf of every node, since pgjdbc cannot use a Unix socket.
our $LOOPBACK = "listen_addresses = '127.0.0.1'";

my ($doc, $example) = ('docs/debezium.md', 23803720);

my %defaults = (
	name => 'orders',
	'connector.class' => 'io.debezium.connector.postgresql.PostgresConnector',
	'offset.storage' =>
	  'org.apache.kafka.connect.storage.FileOffsetBackingStore',
	'offset.flush.interval.ms' => 0,
	'database.hostname' => '127.0.0.1',
	'database.user' => 'debezium',
	'database.dbname' => 'postgres',
	'topic.prefix' => 'shop',
	'plugin.name' => 'pgoutput',
	'slot.name' => 'orders_cdc',
	'publication.name' => 'orders',
	'publication.autocreate.mode' => 'disabled',
	'table.include.list' => 'public.t',
	'poll.interval.ms' => 50,
	'status.update.interval.ms' => 100,

	# A refusal is to end the run.  But Debezium reconnects once it has found its
	# position, and its first walsender can still hold the slot then.
	'errors.max.retries' => 0,
	'slot.max.retries' => 20,
	'slot.retry.delay.ms' => 250);

# Creates the role, the publication and, if need be, the table.  Then takes the
# first snapshot, of a row with id 0, and streams the row with id 1.
sub new
{
	my ($class, $node, %properties) = @_;
	my $self = bless {
		node => $node,
		file => PostgreSQL::Test::Utils::tempdir() . '/offsets',
		properties => \%properties
	}, $class;

	sql($node,
		'CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY);
		 CREATE ROLE debezium LOGIN REPLICATION; GRANT SELECT ON t TO debezium;
		 CREATE PUBLICATION orders FOR TABLE t; INSERT INTO t VALUES (0)');
	my $read = $self->read_until(1,
		when_streaming => sub { sql($node, 'INSERT INTO t VALUES (1)') });
	$read eq 'r0 1' or croak "the first run gave: $read";
	return $self;
}

# Starts the Java program.  Its log goes to that of the test.
sub _start
{
	my ($output, @arguments) = @_;
	my $libraries = $ENV{SLOTCTL_DEBEZIUM}
	  // croak 'run this by "make test-debezium"';

	return IPC::Run::start(
		[
			qw(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp),
			$libraries, 'Engine', @arguments
		],
		\undef,
		$output,
		\*STDERR,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
}

# From now on, connects to this node.
sub point_at
{
	my ($self, $node) = @_;

	$self->{node} = $node;
	return;
}

# Runs the engine, with more properties, until it has delivered the row with
# this id.  Returns the ids that it delivered, separated by spaces, with "r"
# before those from a snapshot.  If the engine fails, "error: ..." follows.
# The option when_streaming is a function to call once the engine streams.
sub read_until
{
	my ($self, $last_id, %more) = @_;
	my $when_streaming = delete $more{when_streaming};
	my %properties = (
		%defaults, %{ $self->{properties} }, %more,
		'database.port' => $self->{node}->port,
		'offset.storage.file.filename' => $self->{file});
	my $engine = _start(\my $output, 'read', $last_id,
		map { "$_=$properties{$_}" } keys %properties);

	if ($when_streaming)
	{
		wait_until(
			$self->{node},
			"SELECT count(*) = 1 FROM pg_stat_replication
			 WHERE usename = 'debezium' AND state = 'streaming'");
		$when_streaming->();
	}
	$engine->finish;
	wait_until($self->{node},
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE usename = 'debezium'"
	);
	return join ' ', map { s/^c //r =~ s/^r /r/r } split /\n/, $output;
}

# The stored offset, as JSON.
sub offset
{
	my ($self) = @_;

	return (slurp_file($self->{file}) =~ /(\{[^{}]*"lsn"[^{}]*\})/)[0]
	  // croak 'no offset is stored';
}

# The number in the stored offset that the docs say to pass.
sub position
{
	my ($self) = @_;
	my $offset = decode_json($self->offset);

	return $offset->{lsn_commit} // $offset->{lsn};
}

# Runs the SQL under a heading of docs/debezium.md, with the stored offset's
# number as its position, unless another is given.
sub run_recipe
{
	my ($self, $heading, $position) = @_;

	return sql($self->{node},
		scalar doc_sql($doc, $heading,
			$example => $position // $self->position));
}

# Sets the stored offset to a position, as docs/debezium.md says.
sub reset_offset
{
	my ($self, $position) = @_;
	my ($json) =
	  doc_blocks($doc, 'Set the offset', 'json', $example => $position);

	return $self->set_offset($json =~ s/\s+//gr);
}

# Stores another offset, as an operator would through Kafka Connect.
sub set_offset
{
	my ($self, $json) = @_;

	_start(\my $output, 'set-offset', $self->{file}, $json)->finish;
	$self->offset eq $json or croak 'could not set the offset';
	return;
}

1;
