# A test node with the settings of the benchmark, and history running.
package Bench::Server;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use File::Path qw(remove_tree);
use POSIX      qw(sysconf _SC_CLK_TCK);
use SlotCtl::Session;
use SlotCtl::Test qw(init_node start_standby allow_plugins);
use SlotCtl::Wal  qw(waldump_command);

our @EXPORT_OK = qw(output_of slurp);

# One statement can take longer than a test may.
$PostgreSQL::Test::Utils::timeout_default = 3600;

# Runs a command, and returns what it prints.
sub output_of
{
	my @command = @_;

	open my $pipe, '-|', @command or croak "could not run $command[0]: $!";
	my $output = do { local $/ = undef; <$pipe> };
	close $pipe or croak "failed: @command";
	return $output;
}

# A file's content; empty if it has gone, as those in /proc do.
sub slurp
{
	my ($path) = @_;

	open my $file, '<', $path or return '';
	my $content = do { local $/ = undef; <$file> };
	close $file;
	return $content // '';
}

# Makes and starts a cluster.  The settings are lines of postgresql.conf.
sub new
{
	my ($class, $name, @settings) = @_;
	my $self = bless { node => init_node($name, initdb => []) }, $class;

	$self->configure(
		'log_statement = none',
		'max_connections = 100',
		'max_prepared_transactions = 0',
		'max_replication_slots = 10',
		'max_worker_processes = 8',
		'jit = off',
		"timezone = 'UTC'",
		'client_min_messages = warning',
		'shared_buffers = 512MB',
		'max_wal_size = 16GB',
		'checkpoint_timeout = 1h',
		@settings);
	$self->start;
	allow_plugins($self->node, 'wal2json');
	$self->query('CREATE EXTENSION pg_slotctl; SELECT slotctl.mark()');
	return $self;
}

# Makes and starts a standby of this server.
sub standby
{
	my ($self, $name) = @_;
	my $standby = bless { node => start_standby($name, $self->node) },
	  ref $self;

	$standby->{main} = $standby->session;
	return $standby;
}

# The PostgreSQL::Test::Cluster, for what SlotCtl::Test offers.
sub node { return shift->{node} }

sub data { return shift->node->data_dir }

# Adds settings, for the next start.
sub configure
{
	my ($self, @settings) = @_;

	return $self->node->append_conf('postgresql.conf', join "\n", @settings);
}

sub start
{
	my ($self) = @_;

	$self->node->start;
	$self->{main} = $self->session;
	return;
}

sub stop
{
	my ($self, $mode) = @_;

	delete $self->{main};
	return $self->node->stop($mode);
}

# Restarts with these further settings.
sub restart
{
	my ($self, @settings) = @_;

	$self->configure(@settings);
	$self->stop('fast');
	return $self->start;
}

# Frees the disk space, and the name.
sub remove
{
	my ($self) = @_;

	$self->stop('immediate');
	remove_tree($self->node->basedir);
	return;
}

sub connstr
{
	my ($self, $database) = @_;

	return $self->node->connstr($database // 'postgres');
}

sub session
{
	my ($self, $database) = @_;

	return SlotCtl::Session->new($self->node, db => $database);
}

# Runs statements in a connection that stays open, and returns their output.
sub query
{
	my ($self, $sql) = @_;

	return $self->{main}->query($sql);
}

sub now { return shift->query('SELECT pg_current_wal_insert_lsn()') }

sub megabytes_between
{
	my ($self, $start, $end) = @_;

	return $self->query("SELECT round(('$end'::pg_lsn - '$start') / 2 ^ 20)");
}

# The command that dumps the WAL between two LSNs.
sub waldump
{
	my ($self, @arguments) = @_;

	return waldump_command($self->node, @arguments);
}

sub postmaster
{
	my ($self) = @_;

	return (slurp($self->data . '/postmaster.pid') =~ /^(\d+)/)[0];
}

# The postmaster's children, those that it has yet to wait for included.
sub children
{
	my ($self) = @_;
	my $pid = $self->postmaster;

	return split ' ', slurp("/proc/$pid/task/$pid/children");
}

# Signals the postmaster, and each child with its own children.
sub signal
{
	my ($self, $signal) = @_;

	kill $signal, $self->postmaster;
	kill $signal, map { ($_, -$_) } $self->children;
	return;
}

# The CPU seconds used by all of the server's processes that have exited.
sub cpu_of_exited
{
	my ($self) = @_;
	my @fields = split ' ', slurp('/proc/' . $self->postmaster . '/stat');

	return ($fields[15] + $fields[16]) / sysconf(_SC_CLK_TCK);
}

1;
