# repmgr, configured from the docs, keeps a consumer whole through a failover,
# the old primary's return, and a failover back.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_blocks);
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my $dir = PostgreSQL::Test::Utils::tempdir();
my ($server_conf, $repmgr_conf) =
  doc_blocks('docs/failover.md', 'repmgr', 'ini');
my ($promote, $rejoin) = doc_blocks('docs/failover.md', 'repmgr', 'sh');
my ($bindir) = run_command([qw(pg_config --bindir)]);

sub conninfo
{
	my ($node) = @_;

	return join ' ', 'host=' . $node->host, 'port=' . $node->port,
	  'dbname=postgres', 'user=' . getpwuid $<;
}

# Runs a command line in the folder that holds the node's repmgr.conf.
sub on_node
{
	my ($node, $command) = @_;

	return system_or_bail('sh', '-c',
		"cd $dir/${\ $node->name } && $command");
}

sub write_repmgr_conf
{
	my ($node, $id) = @_;
	my ($name, $data, $log) = ($node->name, $node->data_dir, $node->logfile);

	mkdir "$dir/$name";
	append_to_file("$dir/$name/repmgr.conf", <<"CONF");
node_id = $id
node_name = '$name'
conninfo = '${\ conninfo($node) }'
data_directory = '$data'
pg_bindir = '$bindir'
pg_ctl_options = '-l $log'
$repmgr_conf
CONF
	return;
}

# repmgr starts servers too, so they are stopped without the node's help.
sub kill_server
{
	return system_or_bail(qw(pg_ctl stop -m immediate -D), shift->data_dir);
}

# Leaves the slot inside a transaction, which commits unread.
sub leave_unread
{
	my ($primary, $standby, $id) = @_;
	my $open = session($primary);

	$open->query("BEGIN; INSERT INTO t VALUES ($id)");
	insert($primary, 0);
	consume($primary, 'cdc');
	mark($primary);
	$open->query('COMMIT');
	wait_for_sync($primary, $standby, 'cdc');
	catch_up($primary, $standby);
	return;
}

sub state_of
{
	return sql(shift,
		"SELECT state FROM slotctl.slots WHERE slot_name = 'cdc'");
}

my $one = init_node('one', preload => 0, conf => $server_conf);
my $two = PostgreSQL::Test::Cluster->new('two');
write_repmgr_conf($one, 1);
write_repmgr_conf($two, 2);
system_or_bail(qw(pg_ctl start -D), $one->data_dir, '-l', $one->logfile);
sql($one, 'CREATE EXTENSION pg_slotctl; CREATE TABLE t (id int)');
wait_for_history($one);
on_node($one, 'repmgr -f repmgr.conf primary register');
on_node($two,
	"repmgr -f repmgr.conf -d '${\ conninfo($one) }' standby clone --fast-checkpoint"
);
$two->append_conf('postgresql.conf', 'port = ' . $two->port);
system_or_bail(qw(pg_ctl start -D), $two->data_dir, '-l', $two->logfile);
on_node($two, 'repmgr -f repmgr.conf standby register');
make_slot($one, 'cdc');

leave_unread($one, $two, 1);
kill_server($one);
on_node($two, $promote);
insert($two, 2);
is((stream($two, 'cdc'))[0],
	'1 2', 'a failover loses nothing, and stalls nobody');

# Before 16, pg_rewind takes the timeline from the last checkpoint.
sql($two, 'CHECKPOINT');

# pg_rewind copies the new primary's configuration, with its port.
local $ENV{PRIMARY} = conninfo($two);
system_or_bail(qw(pg_ctl start -D), $one->data_dir, '-l', $one->logfile);
system_or_bail(qw(pg_ctl stop -D), $one->data_dir);
on_node($one,
	$rejoin =~
	  s/\n\z/ --config-files=postgresql.conf --config-archive-dir=$dir/r);

leave_unread($two, $one, 3);
system_or_bail(qw(pg_ctl stop -D), $one->data_dir);
insert($two, 4);
is(state_of($two), 'held_back',
	'the same setting holds consumers to the returned standby');
system_or_bail(qw(pg_ctl start -D), $one->data_dir, '-l', $one->logfile);
catch_up($two, $one);

kill_server($two);
on_node($one, $promote);
insert($one, 5);
is((stream($one, 'cdc'))[0], '3 4 5', 'nor does a failover back');
kill_server($one);

done_testing();
