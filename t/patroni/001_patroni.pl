# Patroni, configured from the docs, keeps a consumer whole through a
# switchover, a restart and a failover.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_blocks doc_sql);
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my $dir = PostgreSQL::Test::Utils::tempdir();
my ($etcd, $peer) =
  map { '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() } 1, 2;
my ($documented) = doc_blocks('docs/failover.md', 'Patroni', 'yaml');
my %process;

$documented =~ s/^/    /mg;

END
{
	local $? = $?;
	$process{$_}->kill_kill(grace => 10) for sort keys %process;
}

sub spawn
{
	my ($name, @command) = @_;

	$process{$name} = IPC::Run::start(\@command, '>>',
		"$PostgreSQL::Test::Utils::log_path/process_$name.log", '2>&1');
	return;
}

# Patroni runs the server; the node only tells how to connect.
sub member
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	my $api = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my ($data, $host, $port) = ($node->data_dir, $node->host, $node->port);

	append_to_file("$dir/$name.yml", <<"YAML");
scope: test
name: $name
restapi: {listen: '$api', connect_address: '$api'}
etcd3: {host: '$etcd'}
watchdog: {mode: 'off'}
bootstrap:
  initdb: [data-checksums, no-sync, {auth: trust}]
  dcs:
    loop_wait: 1
    ttl: 20
    retry_timeout: 5
$documented
postgresql:
  listen: '127.0.0.1:$port'
  connect_address: '127.0.0.1:$port'
  data_dir: $data
  pgpass: $dir/$name.pgpass
  use_pg_rewind: true
  basebackup: {checkpoint: fast}
  parameters: {unix_socket_directories: '$host', fsync: 'off', shared_buffers: 16MB}
  authentication:
    superuser: {username: ${\ scalar getpwuid $< }}
    replication: {username: replicator}
YAML
	spawn($name, 'patroni', "$dir/$name.yml");
	return $node;
}

# Patroni refuses a command until it has seen every member in its new state.
sub patronictl
{
	my ($success, @arguments) = @_;
	my @command = ('patronictl', '-c', "$dir/a.yml", @arguments, '--force');
	my @said;

	return await(sub { "@command succeeds: @said" },
		sub { (@said = run_command(\@command))[0] =~ $success });
}

sub wait_for_leader
{
	return wait_until(shift, 'SELECT NOT pg_is_in_recovery()');
}

spawn(
	'etcd', 'etcd',
	'--data-dir' => "$dir/etcd",
	'--initial-cluster' => "default=http://$peer",
	(map { ("--$_-client-urls" => "http://$etcd") } qw(listen advertise)),
	(   map { ("--$_-peer-urls" => "http://$peer") }
		  qw(listen initial-advertise)));
my $one = member('a');
wait_until($one,
	"SELECT count(*) = 1 FROM pg_roles WHERE rolname = 'replicator'");
my $two = member('b');
wait_until($two, 'SELECT pg_is_in_recovery()');
sql($one, 'CREATE EXTENSION pg_slotctl; CREATE TABLE t (id int)');
wait_for_history($one);
make_slot($one, 'cdc', major() >= 17 ? qw(false false true) : ());

# A file in the slot's folder shows whether the slot was dropped and made again.
sub outlast_patroni_loop
{
	my ($node) = @_;
	my $sentinel = $node->data_dir . '/pg_replslot/cdc/still_here';
	my $log =
	  "$PostgreSQL::Test::Utils::log_path/process_${\ $node->name }.log";
	my $loops = sub { return scalar(() = slurp_file($log) =~ /no action/g) };

	append_to_file($sentinel, '');
	my $before = $loops->();
	await('Patroni has run three loops', sub { $loops->() >= $before + 3 });
	ok(unlink($sentinel), 'Patroni leaves the synced slot alone');
	return;
}

# Leaves the slot inside a transaction, which commits unread.
sub leave_unread
{
	my ($leader, $replica, $id) = @_;
	my $open = session($leader);

	wait_until($replica, 'SELECT pg_is_in_recovery()');
	$open->query("BEGIN; INSERT INTO t VALUES ($id)");
	insert($leader, 0);
	consume($leader, 'cdc');
	mark($leader);
	$open->query('COMMIT');
	wait_for_sync($leader, $replica, 'cdc');
	catch_up($leader, $replica);
	outlast_patroni_loop($replica);
	is( sql($replica,
			scalar doc_sql('docs/failover.md', 'Before a switchover')),
		'',
		'the documented query finds nothing amiss');
	return;
}

leave_unread($one, $two, 1);
my ($version) = run_command([qw(patroni --version)]);
patronictl(
	qr/Successfully/,
	qw(switchover test --candidate b),
	$version =~ / 3\./ ? '--master' : '--leader', 'a');
wait_for_leader($two);
insert($two, 2);
is(consume($two, 'cdc'), '1 2', 'a switchover loses nothing');

leave_unread($two, $one, 3);
patronictl(qr/Success/, qw(restart test), $_) for qw(a b);
wait_for_leader($two);
insert($two, 4);
like(consume($two, 'cdc'), qr/\b3 4$/, 'nor does a restart');

# Patroni goes first, so that it cannot start the server again.
leave_unread($two, $one, 5);
my $patroni = delete $process{b};
$patroni->signal('KILL');
system_or_bail(qw(pg_ctl stop -m immediate -D), $two->data_dir);
$patroni->finish;
wait_for_leader($one);
insert($one, 6);
is(consume($one, 'cdc'), '5 6', 'nor a failover');
is( sql($one,
		"SELECT failover FROM pg_replication_slots WHERE slot_name = 'cdc'"),
	't',
	'the slot has kept its failover flag') if major() >= 17;

done_testing();
