# What must hold on both servers once a fault has passed.
package Torture::Audit;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Basename qw(basename);
use PostgreSQL::Test::Utils;
use SlotCtl::Process qw(kilobytes);
use SlotCtl::Test;
use Torture::Util qw(complain peak);

our @EXPORT_OK = qw(check_cap check_leaks check_logs);

my $held = "SELECT coalesce(max(CASE WHEN pg_is_in_recovery()
		THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn), 0)
	FROM pg_replication_slots WHERE plugin = 'pg_slotctl'";
my $cap = "pg_size_bytes(current_setting('slotctl.history_max_size'))";

my $max_descriptors = 200;
my $max_launcher_kb = 8192;

# A burst of WAL can be ahead of the keeper, but the keeper must follow.
sub check_cap
{
	my ($node) = @_;

	peak('most WAL seen held by a keeper, kB', int sql($node, $held) / 1024);
	return wait_until($node, "SELECT ($held) <= $cap");
}

sub _leftovers
{
	my ($pair, $node) = @_;
	my $data = $node->data_dir;
	my @segments = glob "$data/pg_dynshmem/*";

	# The server has up to three segments of its own.
	return (
		(map { "decoder $_" } $pair->children($node, qr/pg_slotctl decoder/)),
		(   grep {
				basename($_) !~
				  /^(?:streamed|polled|parked|standby|pg_slotctl_keeper_\d+)$/
			} glob "$data/pg_replslot/*"),
		glob("$data/base/pgsql_tmp/*"),
		@segments > 4 ? @segments : ());
}

# No slot, worker, file or shared memory is left of the calls, and neither the
# launcher nor the callers' backend grows.
sub check_leaks
{
	my ($pair, $node, $caller) = @_;
	my @left;

	eval {
		await('nothing is left',
			sub { not @left = _leftovers($pair, $node) });
		1;
	} or complain('something leaks', "@left");

	for my $pid ($caller, $pair->children($node, qr/pg_slotctl launcher/))
	{
		my $descriptors = () = glob "/proc/$pid/fd/*";
		my $kb = kilobytes($pid);

		complain('descriptors leak', "process $pid has $descriptors")
		  if $descriptors > $max_descriptors;
		next if $pid == $caller;
		peak('most private memory of a launcher, kB', $kb);
		complain('memory leaks', "the launcher has $kb kB")
		  if $kb > $max_launcher_kb;
	}
	return;
}

# Nothing crashed but what we killed or starved, and the server found no leak.
my %offsets;

sub check_logs
{
	my ($pair, $disk_was_full) = @_;

	for my $file ($pair->logfiles)
	{
		my $log = slurp_file($file, $offsets{$file} //= 0);
		my @bad = grep {
			/TRAP:|runtime error:|\bleak|still referenced|was not closed|you don't own/
			  or /PANIC:/ and not /No space left|File too large/
			  or /(?<!archive command was )terminated by signal (\d+)/
			  and not($1 == 9 or $1 == 6 and $disk_was_full)
		} split /\n/, $log;

		$offsets{$file} += length $log;
		complain('a server logs trouble', join "\n", $file, @bad) if @bad;
	}
	return;
}

1;
