# Reading slots over the replication protocol with pg_recvlogical, and the
# streams that ordinary slots give for comparison.
package SlotCtl::Stream;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Utils;
use SlotCtl::Test;

our @EXPORT_OK = qw(receive receive_command plugins plugin_options
  create_controls control_stream drop_controls slot_position is_archive_backed);

# pgoutput reads the publication "everything".
my %options = (
	test_decoding => {},
	pgoutput => { proto_version => 1, publication_names => 'everything' },
	wal2json => { 'include-xids' => 1, 'include-lsn' => 1 });

# The plugins that this server has, and the options to read each with.
sub plugins
{
	return grep { has_plugin($_) } sort keys %options;
}
sub plugin_options { return %{ $options{ +shift } } }

# The command line that reads a slot to standard output.  Options:
#   start => LSN      the LSN in START_REPLICATION
#   end => LSN        where to stop
#   options => {...}  for the plugin; an undefined value is left out
#   earlier => '...'  slotctl.on_earlier_start for this connection
sub receive_command
{
	my ($node, $slot, %opt) = @_;
	my %plugin = %{ $opt{options} // {} };
	my $connstr = $node->connstr('postgres');

	$connstr .= " options='-c slotctl.on_earlier_start=$opt{earlier}'"
	  if $opt{earlier};
	return [
		qw(pg_recvlogical --start --no-loop --file=-),
		"--slot=$slot",
		"--dbname=$connstr",
		$opt{start} ? "--startpos=$opt{start}" : (),
		$opt{end}   ? "--endpos=$opt{end}"     : (),
		map { '--option=' . join '=', $_, $plugin{$_} // () }
		  sort keys %plugin
	];
}

# Runs that command, by default up to the present.  Returns the stream and the
# messages; in scalar context the stream, and any message is fatal.
sub receive
{
	my ($node, $slot, %opt) = @_;
	my ($stream, $messages) = ('', '');

	$opt{end} //= sql($node,
		'SELECT FROM pg_current_xact_id(); SELECT pg_current_wal_flush_lsn()'
	);
	IPC::Run::run(receive_command($node, $slot, %opt),
		'>', \$stream, '2>', \$messages,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	wait_until_inactive($node, $slot);
	return ($stream, $messages) if wantarray;
	croak "while reading slot $slot: $messages" if $messages ne '';
	return $stream;
}

# Makes an ordinary slot for each plugin.
sub create_controls
{
	my ($node) = @_;

	allow_plugins($node, plugins());
	sql($node, 'CREATE PUBLICATION everything FOR ALL TABLES');
	sql($node,
		"SELECT pg_create_logical_replication_slot('control_$_', '$_')")
	  for plugins();
	return;
}

# What that slot sends to a consumer that starts and ends at two later LSNs.
sub control_stream
{
	my ($node, $plugin, $start, $end) = @_;

	sql($node,
		"SELECT pg_copy_logical_replication_slot('control_$plugin', 'copy')");
	my $stream = receive(
		$node, 'copy',
		start => $start,
		end => $end,
		options => { plugin_options($plugin) });
	sql($node, "SELECT pg_drop_replication_slot('copy')");
	return $stream;
}

sub drop_controls
{
	my ($node) = @_;

	sql($node, "SELECT pg_drop_replication_slot('control_$_')") for plugins();
	return;
}

# All of a slot that a refused start must leave alone.
sub slot_position
{
	my ($node, $slot) = @_;

	return sql(
		$node,
		"SELECT plugin, confirmed_flush_lsn, restart_lsn, catalog_xmin, two_phase
		 FROM pg_replication_slots WHERE slot_name = '$slot'");
}

# Does the slot have the nominal restart_lsn of one that reads the archive?
sub is_archive_backed
{
	my ($node, $slot) = @_;

	return sql(
		$node,
		"SELECT (restart_lsn - '0/0') % pg_size_bytes(current_setting('wal_segment_size'))
		 FROM pg_replication_slots WHERE slot_name = '$slot'") eq '24';
}

1;
