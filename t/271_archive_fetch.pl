# Fetching WAL from the archive: bad files and commands are errors that name the
# segment, the disk used is bounded, and nothing is left behind.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Archive
  qw(archive_node restore_command set_restore_command segment_of push_to_archive);
use SlotCtl::Process qw(read_if_present);
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text);
use Test::More;

my $node = archive_node('main', preload => 0);
my $archive = $node->archive_dir;
my $copy = restore_command($node);
my $work = PostgreSQL::Test::Utils::tempdir;

# Finding the next commit has to read through a dozen segments.
sql($node, 'CREATE TABLE t (id int, pad text)');
my $start = now_lsn($node);
sql($node,
	"INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 12000) g"
);
my $scan = "SELECT slotctl.time_at('$start')";
my $answer = sql($node, $scan);
my @segments =
  map { segment_of($node, lsn_text(lsn_number($start) + $_ * 2**20)) }
  0 .. 11;
push_to_archive($node);

is(sql($node, $scan), $answer, 'a scan reads the archive');
set_restore_command($node, ' ');
fails_with(
	$node, $scan, '55000',
	qr/no longer in pg_wal/,
	'but not without a command');

sub lines_of
{
	my ($name) = @_;

	return -e "$work/$name" ? split /\n/, slurp_file("$work/$name") : ();
}

# Each command notes its file, and how many are on disk.
set_restore_command($node,
	"echo %f >>$work/fetched; $copy && ls \$(dirname %p) | wc -l >>$work/held"
);
my $session = session($node);
is($session->query($scan), $answer, 'a command can be a script');
my %times;
$times{$_}++ for lines_of('fetched');
is_deeply(
	[ map { $times{$_} } @segments ],
	[ (1) x @segments ],
	'each segment is fetched once');
cmp_ok((sort { $b <=> $a } lines_of('held'))[0],
	'<=', 8, 'and few are kept at a time');
is(leftovers($node), '', 'an idle session holds none');
$session->quit;

# This one ends only if a later segment is asked for meanwhile.
set_restore_command($node,
		"touch $work/%f; [ %f != $segments[3] ] || "
	  . "until [ -e $work/$segments[7] ]; do sleep 0.01; done; $copy");
is(sql($node, $scan), $answer, 'four segments are fetched ahead');

set_restore_command($node,
	"[ %f != $segments[5] ] || ! mkdir $work/once || exit 1; $copy");
is(sql($node, $scan), $answer, 'a failure while fetching ahead is retried');

# Bad commands.
for (
	[ 'echo no such bucket >&2; exit 3', qr/exit code 3.*"no such bucket"/ ],
	[ 'no-such-program %f %p', qr/not found.*no-such-program/ ],
	[ 'true', qr/wrote no file/ ],
	[ 'kill -s KILL $$', qr/signal 9/ ],
	[ 'seq 100000; exit 1', qr/ 99999 100000"/ ],
	[ q{printf '\377%%s\n' 100%%; exit 1}, qr/"\?100%"/ ])
{
	my ($command, $complaint) = @$_;

	set_restore_command($node, $command);
	fails_with($node, $scan, '55000', qr/$segments[0].*$complaint/s,
		"the complaint of: $command");
}
set_restore_command($node, $copy);

# Bad files.
my $victim = "$archive/$segments[6]";
my $good = slurp_file($victim);
my $foreign = $good;
substr($foreign, 24, 4) ^= "\x01\x01\x01\x01";

sub replace_victim
{
	my ($bytes) = @_;

	unlink $victim;
	append_to_file($victim, $bytes) if defined $bytes;
	return;
}

for (
	[ 'missing', undef, '55000', qr/printed: "cp: / ],
	[ 'empty', '', 'XX001', qr/has 0 bytes/ ],
	[ 'cut', substr($good, 0, 2**19), 'XX001', qr/has 524288 bytes/ ],
	[ 'zeroed', "\0" x 2**20, 'XX001', qr/does not begin like/ ],
	[
		'half zeroed', substr($good, 0, 2**19) . "\0" x 2**19,
		'XX001', qr/archive's damaged copy/
	],
	[ 'damaged', $good =~ s/xxxxxxxx/xxxxyxxx/r, 'XX001', qr/checksum/ ],
	[ 'foreign', $foreign, 'XX001', qr/another cluster/ ],
	[
		'misnamed', slurp_file("$archive/$segments[7]"),
		'XX001', qr/another segment/
	])
{
	my ($what, $bytes, $sqlstate, $cause) = @$_;

	replace_victim($bytes);
	fails_with(
		$node, $scan, $sqlstate,
		qr/\A(?=.*$segments[6])(?=.*$cause)/s,
		"a $what segment is named");
}
replace_victim($good);
is(leftovers($node), '', 'errors leave no file');

# Commands that hang, each with a child of its own.
set_restore_command($node,
	"$copy; [ %f = $segments[0] -o %f = $segments[1] ] || { sleep 1000 & echo \$\$ \$! >>$work/pids; wait; }"
);

sub start_hanging
{
	my $hanging = session($node);
	my $pid = $hanging->pid;

	unlink "$work/pids";
	$hanging->start("BEGIN; $scan");
	await('five commands hang', sub { (() = lines_of('pids')) == 5 });
	return ($hanging, $pid);
}

# Where nobody reaps orphans, those that were killed stay as zombies.
sub is_alive
{
	my ($pid) = @_;

	return kill(0, $pid)
	  && read_if_present("/proc/$pid/stat") !~ /\) Z /;
}

sub all_goes_away
{
	my ($name) = @_;

	await(
		"$name ends the commands",
		sub {
			not grep { is_alive($_) } map { split } lines_of('pids');
		});
	await("$name removes the files",
		sub { not(() = glob $node->data_dir . '/base/pgsql_tmp/*') });
	return pass("$name leaves no process and no file");
}

my ($hanging, $pid) = start_hanging();
isnt(leftovers($node), '', 'fetched files lie in the temporary directory');
sql($node, "SELECT pg_cancel_backend($pid)");
like(($hanging->finish)[1], qr/57014/, 'a fetch can be cancelled');
all_goes_away('a cancel');
$hanging->quit;

($hanging, $pid) = start_hanging();
sql($node, "SELECT pg_terminate_backend($pid)");
all_goes_away('termination');

($hanging, $pid) = start_hanging();
$node->stop('immediate');
all_goes_away('an immediate shutdown');
$node->start;

# Only a superuser can set or see the command.
sql($node, 'CREATE ROLE reader LOGIN REPLICATION');
fails_with(
	$node, "$_ slotctl.restore_command = 'true'",
	'55P02',
	qr/cannot be changed/,
	"$_ is refused"
) for "LOAD 'pg_slotctl'; SET", "LOAD 'pg_slotctl'; ALTER ROLE reader SET";
fails_with(
	$node, "SELECT slotctl.time_at('FF/0'); SHOW slotctl.restore_command",
	'42501', qr/restore_command/,
	'the command is hidden',
	user => 'reader');

set_config($node, restart_after_crash => 'on');
($hanging, $pid) = start_hanging();
kill 'KILL', $pid;
all_goes_away('a crash of the backend');
wait_until($node, 'SELECT true');

done_testing();
