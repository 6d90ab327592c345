# A package upgrade replaces the library's file under a running server.  Streams
# go on, and only those that need the library to wrap their plugin are refused.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use File::Copy     qw(copy);
use PostgreSQL::Test::Utils;
use SlotCtl::Stream qw(receive);
use SlotCtl::Test;
use Test::More;

my ($pkglibdir) = run_command([ 'pg_config', '--pkglibdir' ]);
my ($installed) = glob "$pkglibdir/pg_slotctl.*";
my $directory = PostgreSQL::Test::Utils::tempdir;
my $library = "$directory/" . basename($installed);

sub install
{
	unlink $library;
	copy($installed, $library) or die "could not copy $installed: $!";
	return;
}

install();
my $node = start_node(
	'main',
	extension => 0,
	conf => "dynamic_library_path = '$directory:\$libdir'");
sql($node, 'CREATE TABLE t (id int); CHECKPOINT');
sql($node, "SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
sql($node, "SELECT pg_copy_logical_replication_slot('s', 'older')");
my %rewind = (start => now_lsn($node), earlier => 'rewind');
sql($node, 'INSERT INTO t VALUES (1)');
receive($node, 's');
is(ids(scalar receive($node, 's', %rewind)),
	'1', 'a rewind works with a library outside $libdir, and no extension');

install();
sql($node, 'INSERT INTO t VALUES (2)');
is(ids(scalar receive($node, 's')),
	'2', 'a plain stream outlives the upgrade');
like(
	(receive($node, 's', %rewind))[1],
	qr/ERROR: .*has been replaced/s,
	'a rewind is refused with the reason');

$node->restart;
is(ids(scalar receive($node, 's', %rewind)), '1 2', '... until the restart');

done_testing();
