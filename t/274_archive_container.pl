# In a container the postmaster is process 1 and inherits all orphans.  It must
# not get one that we killed, which it would take for a crashed backend.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use SlotCtl::Archive
  qw(archive_node restore_command set_restore_command push_to_archive);
use SlotCtl::Test;
use Test::More;

my @contain = qw(unshare --map-current-user --pid --fork --kill-child);

plan skip_all => 'needs user and PID namespaces'
  unless eval { IPC::Run::run([ @contain, 'true' ], '>&', \my $ignored) };

my $node = archive_node('main', preload => 0);
my $scan = "SELECT slotctl.time_at('" . now_lsn($node) . "')";
sql($node, 'CREATE TABLE t ()');
my $answer = sql($node, $scan);
push_to_archive($node);

# The command leaves a child behind, as tools do that fetch ahead by themselves.
set_restore_command($node, 'sleep 1000 & ' . restore_command($node));
$node->stop;

# pg_ctl must not be used from here on: the PID file says 1.
my $server = IPC::Run::start([ @contain, 'postgres', '-D', $node->data_dir ],
	'>>', $node->logfile, '2>&1');
END { local $? = $?; $server->signal('KILL') if $server }

wait_until($node, 'SELECT true');
like(slurp_file($node->data_dir . '/postmaster.pid'),
	qr/\A1\n/, 'the postmaster is process 1');

is((attempt($node, $scan))[0], $answer, 'the archive is read');

# The postmaster reaps its children before it accepts a connection.
is((attempt($node, 'SELECT 1'))[0], 1, 'the server goes on');
unlike(
	slurp_file($node->logfile),
	qr/terminated by signal/,
	'and has seen no process die');

done_testing();
