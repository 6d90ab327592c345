# A primary and its standby, each on a disk of its own, and their processes.
package Torture::Pair;

use strict;
use warnings FATAL => 'all';

use Carp       qw(croak);
use File::Path qw(rmtree);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SlotCtl::Process qw(read_if_present children_of);
use SlotCtl::Test;
use Torture::Archive;
use Torture::Util qw(trace);

sub new
{
	my ($class) = @_;
	my $self = bless { generation => 0, archive => Torture::Archive->new },
	  $class;
	my $node = init_node('server0', conf => $self->archive->conf . <<'CONF');
autovacuum = on
log_statement = none
restart_after_crash = on
dynamic_shared_memory_type = mmap
max_replication_slots = 10
max_worker_processes = 8
max_wal_size = 32MB
min_wal_size = 4MB
max_standby_streaming_delay = 1s
logical_decoding_work_mem = 64kB
slotctl.history_retention = 20s
slotctl.history_max_size = 16MB
slotctl.mark_interval = 300ms
slotctl.mark_distance = 256kB
slotctl.standby_slot_names = 'standby'
CONF

	# From 18 on, only ranges spill: see docs/testing.md.
	$node->append_conf('postgresql.conf', 'logical_decoding_work_mem = 64MB')
	  if major() >= 18;
	system_or_bail('mv', $node->data_dir, $self->_next_directory);
	$self->{primary} = $self->_adopt($node);
	sql($node, 'CREATE EXTENSION pg_slotctl');
	wait_for_history($node);
	$self->add_standby;
	return $self;
}

sub archive { return shift->{archive} }
sub primary { return shift->{primary} }
sub standby { return shift->{standby} }
sub nodes   { return @{ $_[0] }{qw(primary standby)} }

# All servers that there have been.
sub logfiles { return @{ shift->{logfiles} } }

sub disk_of { return readlink($_[1]->data_dir) =~ s{/data$}{}r }

sub _next_directory
{
	return "$ENV{TORTURE_DISKS}/" . shift->{generation} % 2 . '/data';
}

sub _adopt
{
	my ($self, $node) = @_;

	symlink $self->_next_directory, $node->data_dir or croak $!;
	$self->{generation}++;
	push @{ $self->{logfiles} }, $node->logfile;
	$node->append_conf('postgresql.conf', 'port = ' . $node->port);
	$node->start;
	return $node;
}

sub add_standby
{
	my ($self) = @_;
	my $directory = $self->_next_directory;
	my $feedback = pick(qw(on off));

	trace "server$self->{generation} has hot_standby_feedback = $feedback";
	rmtree $directory;
	system_or_bail(
		qw(pg_basebackup --no-sync --no-manifest --checkpoint=fast
		  --write-recovery-conf --create-slot --slot=standby),
		'--pgdata' => $directory,
		'--dbname' => $self->{primary}->connstr);
	append_to_file("$directory/postgresql.conf",
		"hot_standby_feedback = $feedback\n");
	$self->{standby} = $self->_adopt(
		PostgreSQL::Test::Cluster->new("server$self->{generation}"));
	return;
}

# The primary must be dead.  There is no standby until add_standby().
sub promote
{
	my ($self) = @_;

	$self->{primary} = delete $self->{standby};
	$self->{primary}->promote;
	return;
}

sub reads_archive { return shift->{reads_archive} }

# Has both servers read the archive, with a long window and little of it in
# pg_wal, or no longer.
sub read_archive
{
	my ($self, $wanted) = @_;
	my %settings = (
		'slotctl.restore_command' => $self->archive->restore_command,
		'slotctl.history_retention' => '2min',
		'slotctl.history_max_size' => '4MB');

	return if not($wanted xor $self->{reads_archive});
	trace 'the archive is ', $wanted ? 'read' : 'not read';
	$_ = $wanted ? "'$_'" : 'DEFAULT' for values %settings;
	set_config($_, %settings) for $self->nodes;
	$self->{reads_archive} = $wanted;
	return;
}

sub _is_running { return read_if_present("/proc/$_[0]/stat") =~ /\) [^Z]/ }

# The postmaster's pid, or nothing if it is not running.
sub postmaster
{
	my ($self, $node) = @_;
	my ($pid) =
	  read_if_present($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;

	return $pid && _is_running($pid) ? $pid : ();
}

# The pids of the postmaster's children whose title matches.
sub children
{
	my ($self, $node, $title) = @_;

	return grep { read_if_present("/proc/$_/cmdline") =~ ($title // qr/^/) }
	  map { children_of($_) } $self->postmaster($node);
}

# Waits until these processes are gone.
sub await_exit
{
	my ($self, @pids) = @_;

	return await(
		"processes @pids end",
		sub {
			not grep { -e "/proc/$_" } @pids;
		});
}

# kill -9 of the postmaster.  The others have to notice, except for @also.
sub kill_postmaster
{
	my ($self, $node, @also) = @_;
	my @processes = ($self->postmaster($node), $self->children($node));

	$node->kill9;
	kill 'KILL', @also;
	return $self->await_exit(@processes);
}

# Waits until both servers take connections, starting those that are down.
sub revive
{
	my ($self) = @_;

	for my $node ($self->nodes)
	{
		await(
			$node->name . ' is up',
			sub {
				return (attempt($node, 'SELECT 1'))[0] eq '1'
				  if $self->postmaster($node);
				$node->stop('immediate', fail_ok => 1);
				return $node->start(fail_ok => 1);
			});
	}
	return;
}

1;
