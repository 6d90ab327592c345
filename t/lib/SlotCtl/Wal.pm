# What a test can learn about WAL, or do to it, without the extension.
package SlotCtl::Wal;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

our @EXPORT_OK =
  qw(lsn_number lsn_text waldump_command waldump commits switch_wal
  remove_snapshot_files truncate_pg_xact);

sub lsn_number
{
	my ($high, $low) = split m{/}, shift;

	return hex($high) << 32 | hex $low;
}

sub lsn_text
{
	my ($number) = @_;

	return sprintf '%X/%X', $number >> 32, $number & 0xFFFFFFFF;
}

# The command that dumps the WAL between two LSNs.  Unless it is given the
# segments, it takes their size from any file, and fails if that one has not been
# used yet.
sub waldump_command
{
	my ($node, $from, $to, @options) = @_;
	my @segments = split /\|/,
	  sql($node,
		"SELECT pg_walfile_name(pg_lsn '$from' + 1), pg_walfile_name(pg_lsn '$to' - 1)"
	  );

	return (
		'pg_waldump', @options,
		'--path' => $node->data_dir . '/pg_wal',
		'--start' => $from,
		'--end' => $to,
		@segments);
}

# The lines that it prints.
sub waldump
{
	my @arguments = @_;

	local $ENV{TZ} = 'UTC';
	my ($dump, $errors) = run_command([ waldump_command(@arguments) ]);
	note $errors if $errors ne '';
	return split /\n/, $dump;
}

# The commit records from an LSN on, as pg_waldump reads them: hashes of lsn
# (the start of the record, as a number), xid, and time (as text, which sorts).
sub commits
{
	my ($node, $from) = @_;
	my $flushed = sql($node, 'SELECT pg_current_wal_flush_lsn()');
	my @commits;

	for (waldump($node, $from, $flushed, '--rmgr=Transaction'))
	{
		my ($xid, $lsn, $prepared_xid, $time) =
		  /tx: +(\d+), lsn: (\S+),.*? desc: COMMIT(?:_PREPARED (\d+):)? (\S+ \S+ UTC)/
		  or next;

		push @commits,
		  {
			lsn => lsn_number($lsn),
			xid => $prepared_xid // $xid,
			time => $time
		  };
	}
	return @commits;
}

# Moves on by some segments, with a checkpoint in each, so that the server
# removes the WAL that nothing holds.
sub switch_wal
{
	my ($node, $segments) = @_;

	sql($node,
		'SELECT pg_current_xact_id(); SELECT pg_switch_wal(); CHECKPOINT;' x
		  $segments);
	return;
}

# Removes the snapshots that decoding has saved, which would spare the next
# slot from building its own.  Slots that exist may need them.
sub remove_snapshot_files
{
	my ($node) = @_;

	unlink glob $node->data_dir . '/pg_logical/snapshots/*.snap';
	return;
}

# Has the server give up the status of all transactions that no slot holds.  It
# drops every database but postgres.  Files of pg_xact go only after a million
# transactions, but a server that starts takes all that are frozen for gone.
sub truncate_pg_xact
{
	my ($node) = @_;

	sql($node, "ALTER DATABASE $_ IS_TEMPLATE false; DROP DATABASE $_")
	  for split /\n/,
	  sql($node,
		"SELECT datname FROM pg_database WHERE datname <> 'postgres'");
	sql($node, 'VACUUM FREEZE');
	$node->restart;
	return;
}

1;
