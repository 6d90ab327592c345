# Nodes that archive their WAL with cp, and read it back through
# slotctl.restore_command.  The archive is $node->archive_dir.
package SlotCtl::Archive;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use SlotCtl::Test;

our @EXPORT_OK =
  qw(archive_conf archive_node restore_command set_restore_command
  segment_of push_to_archive
  wait_for_archiver);

# The command that fetches from a node's archive.
sub restore_command
{
	my ($node) = @_;

	return 'cp "' . $node->archive_dir . '/%f" "%p"';
}

# Sets slotctl.restore_command.  Before 17, ALTER SYSTEM would need the library.
sub set_restore_command
{
	my ($node, $command) = @_;

	$node->append_conf('postgresql.conf',
			"slotctl.restore_command = '"
		  . ($command =~ s/(['\\])/$1$1/gr)
		  . "'");
	return set_config($node);
}

# The lines of postgresql.conf with which a node writes and reads its archive.
sub archive_conf
{
	my ($node) = @_;
	my $archive = $node->archive_dir;

	return (
		'archive_mode = on',
		qq{archive_command = 'cp "%p" "$archive/%f.tmp" && mv "$archive/%f.tmp" "$archive/%f"'},
		"slotctl.restore_command = '" . restore_command($node) . "'");
}

# Like start_node, with an archive that the extension reads.  Takes the options
# of init_node.  Its standbys inherit both commands.
sub archive_node
{
	my ($name, %opt) = @_;
	my $node = init_node($name, %opt);

	$node->append_conf(
		'postgresql.conf', join "\n",
		archive_conf($node), $opt{conf} // ());
	$node->start;
	sql($node, 'CREATE EXTENSION pg_slotctl');
	wait_for_history($node) if $opt{preload} // 1;
	return $node;
}

# The name of the segment that holds an LSN, on the primary's current timeline.
sub segment_of
{
	my ($node, $lsn) = @_;

	return sql($node, "SELECT pg_walfile_name(pg_lsn '$lsn' + 1)");
}

# Waits until every completed segment has been archived.
sub wait_for_archiver
{
	my ($node) = @_;

	return wait_until($node,
		"SELECT count(*) = 0 FROM pg_ls_archive_statusdir() WHERE name ~ 'ready'"
	);
}

# Writes WAL on a primary until all that was written before is in the archive
# only.  Nothing may hold that WAL for good: with history, set a small
# slotctl.history_max_size.
sub push_to_archive
{
	my ($node) = @_;
	my $number = substr segment_of($node, now_lsn($node)), 8;
	my $has_history =
	  sql($node, 'SHOW shared_preload_libraries') =~ /pg_slotctl/;

	await(
		"segment $number has left pg_wal",
		sub {
			sql($node,
				'SELECT pg_current_xact_id(); SELECT pg_switch_wal();'
				  . ($has_history ? 'SELECT slotctl.mark();' : ''));
			wait_for_archiver($node);
			sql($node,
				"CHECKPOINT; SELECT count(*) = 0 FROM pg_ls_waldir()
				 WHERE name ~ '^[0-9A-F]{24}\$' AND substr(name, 9) <= '$number' COLLATE \"C\""
			) eq 't';
		});
	return;
}

1;
