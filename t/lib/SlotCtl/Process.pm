# Measuring and suspending a server's processes.  Measuring needs /proc.
package SlotCtl::Process;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;
use SlotCtl::Test;

our @EXPORT_OK =
  qw(has_proc read_if_present children_of kilobytes bytes_read bytes_read_by
  suspend suspend_launcher resume);

my %suspended;

sub has_proc { return -r "/proc/$$/status" }

# Empty if the file is gone, as those of a process can be at any time.
sub read_if_present
{
	my ($path) = @_;

	open my $file, '<', $path or return '';
	my $text = do { local $/ = undef; readline $file };
	close $file;
	return $text // '';
}

# The pids of a process's children.
sub children_of
{
	my ($pid) = @_;

	return split ' ', read_if_present("/proc/$pid/task/$pid/children");
}

# A process's private memory now, or another figure of its status.
sub kilobytes
{
	my ($pid, $figure) = @_;

	$figure //= 'RssAnon';
	return (slurp_file("/proc/$pid/status") =~ /^$figure:\s*(\d+)/m)[0];
}

# How many bytes a process has read: a measure of work that does not depend on
# load.  Undefined where the system does not tell.
sub bytes_read_by
{
	my ($pid) = @_;

	return unless -r "/proc/$pid/io";
	return (slurp_file("/proc/$pid/io") =~ /rchar: (\d+)/)[0];
}

# The same for what a session's backend reads to run some SQL.
sub bytes_read
{
	my ($session, $sql) = @_;
	my $before = bytes_read_by($session->pid) // return;

	$session->query($sql);
	return bytes_read_by($session->pid) - $before;
}

# Stops a process while it sleeps: in the middle of its work it could hold a lock.
sub suspend
{
	my ($pid) = @_;

	await("process $pid sleeps",
		sub { slurp_file("/proc/$pid/stat") =~ /\) S/ })
	  if has_proc();
	kill 'STOP', $pid;
	$suspended{$pid} = 1;
	return;
}

# Has the postmaster forked a worker, or a child that has no title yet?  Such a
# process shows in pg_stat_activity only once it has connected.
sub _may_have_worker
{
	my ($node) = @_;
	my ($postmaster) =
	  slurp_file($node->data_dir . '/postmaster.pid') =~ /(\d+)/;
	my $untitled = read_if_present("/proc/$postmaster/cmdline");

	return scalar grep { $_ eq $untitled or /pg_slotctl worker/ }
	  map { read_if_present("/proc/$_/cmdline") } children_of($postmaster);
}

# Holds off all cycles on a node.  Returns the pid to resume.
sub suspend_launcher
{
	my ($node) = @_;
	my $processes = 'FROM pg_stat_activity WHERE backend_type =';
	my $launcher = "SELECT pid $processes 'pg_slotctl launcher'";
	my $pid;

	await('the launcher has started', sub { $pid = sql($node, $launcher) });
	suspend($pid);
	wait_until($node, "SELECT count(*) = 0 $processes 'pg_slotctl worker'");
	await('no worker is starting', sub { not _may_have_worker($node) });
	return $pid;
}

sub resume
{
	my ($pid) = @_;

	kill 'CONT', $pid;
	delete $suspended{$pid};
	return;
}

# A test that dies must leave its servers able to stop.
END { resume($_) for keys %suspended }

1;
