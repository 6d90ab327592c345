# A cluster under the current directory, on a Unix socket only, with history
# running.  scripts/bench stops whatever is left at the end.
package Bench::Server;

use strict;
use warnings FATAL => 'all';

use Bench::Session;
use Carp qw(croak);
use Cwd  qw(getcwd);
use Exporter 'import';
use File::Path qw(remove_tree);
use POSIX      qw(sysconf _SC_CLK_TCK);

our @EXPORT_OK = qw(output_of slurp);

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
	my $top = getcwd;
	my $self = bless { data => "$top/$name", log => "$top/log/$name.log" },
	  $class;

	output_of(qw(initdb --no-sync --auth=trust --encoding=UTF8 --no-locale),
		$self->{data});
	$self->configure(
		"listen_addresses = ''",
		"unix_socket_directories = '$self->{data}'",
		'port = 5432',
		"shared_preload_libraries = 'pg_slotctl'",
		'wal_level = logical',
		'fsync = off',
		'jit = off',
		'autovacuum = off',
		"timezone = 'UTC'",
		'client_min_messages = warning',
		'shared_buffers = 512MB',
		'max_wal_size = 16GB',
		'checkpoint_timeout = 1h',
		@settings);
	$self->configure("output_plugin_libraries = 'test_decoding, wal2json'")
	  if output_of(qw(postgres --describe-config)) =~
	  /^output_plugin_libraries\b/m;
	$self->start;
	$self->query('CREATE EXTENSION pg_slotctl; SELECT slotctl.mark()');
	return $self;
}

sub data { return shift->{data} }

# Adds settings, for the next start.
sub configure
{
	my ($self, @settings) = @_;

	open my $file, '>>', "$self->{data}/postgresql.conf" or croak $!;
	print {$file} map { "$_\n" } @settings;
	close $file or croak $!;
	return;
}

sub start
{
	my ($self) = @_;

	output_of(qw(pg_ctl -w -D), $self->{data}, '-l', $self->{log}, 'start');
	$self->{main} = $self->session;
	return;
}

sub stop
{
	my ($self, $mode) = @_;

	delete $self->{main};
	output_of(qw(pg_ctl -w -D), $self->{data}, '-m', $mode, 'stop');
	return;
}

sub remove
{
	my ($self) = @_;

	$self->stop('immediate');
	remove_tree($self->{data});
	return;
}

sub connstr
{
	my ($self, $database) = @_;

	return "host=$self->{data} port=5432 dbname=" . ($database // 'postgres');
}

sub session
{
	my ($self, $database) = @_;

	return Bench::Session->new($self->connstr($database));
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

# The command that dumps the WAL between two LSNs.  Unless it is given the
# segments, it takes their size from any file, even one not used yet.
sub waldump
{
	my ($self, $start, $end, @options) = @_;
	my @segments = split /\|/,
	  $self->query(
		"SELECT pg_walfile_name(pg_lsn '$start' + 1), pg_walfile_name(pg_lsn '$end' - 1)"
	  );

	return ('pg_waldump', @options, '-p', "$self->{data}/pg_wal", '-s',
		$start, '-e', $end, @segments);
}

sub postmaster
{
	my ($self) = @_;

	return (slurp("$self->{data}/postmaster.pid") =~ /^(\d+)/)[0];
}

# The CPU seconds used by all of the server's processes that have exited.
sub cpu_of_exited
{
	my ($self) = @_;
	my @fields = split ' ', slurp('/proc/' . $self->postmaster . '/stat');

	return ($fields[15] + $fields[16]) / sysconf(_SC_CLK_TCK);
}

1;
