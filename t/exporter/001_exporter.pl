# The real exporter runs monitoring/queries.yaml, and on what it reports each rule
# of monitoring/alerts.yaml fires in its trouble and only then.
use strict;
use warnings FATAL => 'all';

use HTTP::Tiny;
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils;
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.history_max_size = 8MB');
sql($node,
	'CREATE ROLE watcher LOGIN IN ROLE pg_monitor; CREATE TABLE t (id int)');
make_slot($node, 'cdc');
mark($node);

my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
local $ENV{DATA_SOURCE_NAME} =
  sprintf 'host=%s port=%d dbname=postgres user=watcher sslmode=disable',
  $node->host, $node->port;
my $exporter = IPC::Run::start(
	[
		'prometheus-postgres-exporter',
		"--web.listen-address=$address",
		'--extend.query-path=monitoring/queries.yaml',
		qw(--disable-default-metrics --disable-settings-metrics)
	],
	'>&' => "$ENV{TESTLOGDIR}/exporter.log");

END
{
	local $? = 0;
	$exporter->kill_kill if $exporter;
}

# Our metrics, by name and labels.
sub scrape
{
	my $text;

	await(
		'the exporter reports history',
		sub {
			$text = HTTP::Tiny->new(http_proxy => undef, proxy => undef)
			  ->get("http://$address/metrics")->{content};
			return $text =~ /^pg_slotctl_history_ready/m;
		});
	return $text =~ /^(pg_slotctl_\w+\{.*\}) (\S+)$/mg;
}

sub metric
{
	my ($name) = @_;
	my %metrics = scrape();

	return join ' ',
	  map { $metrics{$_} } grep { /^pg_slotctl_$name\{/ } keys %metrics;
}

# One test: if the present metrics lasted for half an hour, just these would fire.
my %fired;

sub fires
{
	my ($name, @alerts) = @_;
	my %metrics = scrape();
	my $file = "$ENV{TESTDIR}/rules_test.json";
	my $output;

	unlink $file;
	append_to_file(
		$file,
		encode_json(
			{
				rule_files => ["$ENV{TESTDIR}/monitoring/alerts.yaml"],
				tests => [
					{
						interval => '1m',
						input_series => [
							map {
								{
									series => $_,
									values => "$metrics{$_}+0x30"
								}
							} grep { $metrics{$_} ne 'NaN' } keys %metrics
						],
						promql_expr_test => [
							{
								expr =>
								  'group by (alertname) (ALERTS{alertstate="firing"})',
								eval_time => '30m',
								exp_samples => [
									map {
										{
											labels =>
											  qq({alertname="Slotctl$_"}),
											value => 1
										}
									} @alerts
								]
							}
						]
					}
				]
			}));
	$fired{"Slotctl$_"} = 1 for @alerts;
	return ok(
		IPC::Run::run([ qw(promtool test rules), $file ], '>&' => \$output),
		$name)
	  || diag $output;
}

sub write_wal
{
	my ($megabytes) = @_;

	return sql($node,
		"INSERT INTO t VALUES (1); SELECT pg_switch_wal();" x $megabytes);
}

is(metric('history_ready'), 1, 'history is ready');
is(metric('history_max_size_bytes'), '8.388608e+06', 'its limit is in bytes');
cmp_ok(metric('history_window_seconds'), '>', 0, 'the window has a length');
fires('a healthy server raises no alert');

insert($node, 1);
cmp_ok(metric("slot_lag_$_"), '>', 0, "an unread commit shows in lag_$_")
  for qw(bytes seconds);

set_config($node, 'slotctl.synchronize_slot_names' => "''");
fires('a slot that standbys would lack', 'SlotNotFailoverReady');

set_config(
	$node,
	'slotctl.synchronize_slot_names' => "'all'",
	'slotctl.standby_slot_names' => 'absent');
mark($node);
fires('a standby that is gone', 'ConsumerHeldBack');

set_config(
	$node,
	'slotctl.standby_slot_names' => "''",
	max_slot_wal_keep_size => "'16MB'");
for (1 .. 10)
{
	write_wal(2);
	mark($node);
}
sql($node, 'CHECKPOINT');
wait_for_history($node);
fires('more WAL than slots and history may hold',
	qw(SlotUnreadable WindowCutShort));

sql($node,
	"SELECT pg_drop_replication_slot('cdc'), slotctl.disable_history()");
fires('disabled history raises no alert');

sql($node, 'SELECT slotctl.enable_history()');
wait_for_history($node);
restart_with($node, "shared_preload_libraries = ''");
write_wal(12);
fires('a keeper that nothing moves', qw(HistoryNotReady KeeperHoldsTooMuch));

is_deeply(
	[ sort keys %fired ],
	[ sort(slurp_file('monitoring/alerts.yaml') =~ /- alert: (\w+)/g) ],
	'every rule has fired');

done_testing();
