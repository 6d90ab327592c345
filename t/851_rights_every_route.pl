# Without REPLICATION, no function or relation of the extension shows row data
# or touches a slot, by any route, and an ordinary role runs no command.  Objects
# and settings come from the catalog, so a new one is closed unless it is listed
# here.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Archive
  qw(archive_node restore_command set_restore_command push_to_archive);
use SlotCtl::Process qw(suspend_launcher resume);
use SlotCtl::Fuzz    qw(sqlstate);
use SlotCtl::Test;
use Test::More;

my %open_to = (
	plain => qr/^$/,
	monitor =>
	  qr/^(?:history|history_status|history_window|history_rows|lsn_at|time_at
		|slots|slot_status|slot_states|slot_rows
		|slot_events|slot_event_rows|slot_event_log|timelines|timeline_rows
		|progress|progress_status
		|consistent_point|txn_lsn_time|carried_slots|history_disabled)$/x);

my @open_settings = qw(max_parallel_decoders on_earlier_start);

my $node = archive_node('main', conf => 'slotctl.history_max_size = 1MB');
my $fetched = $node->basedir . '/fetched';
my $admin = session($node);

# Membership does not pass REPLICATION on; only SET ROLE does.
$admin->query(<<'SQL');
CREATE ROLE plain LOGIN;
CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
CREATE ROLE consumer LOGIN REPLICATION IN ROLE plain, monitor;
CREATE SCHEMA own;
GRANT ALL ON SCHEMA own TO plain, monitor;
GRANT USAGE ON SCHEMA own TO PUBLIC;
CREATE TABLE secret (v text PRIMARY KEY);
GRANT ALL ON secret TO plain, monitor;
CREATE DATABASE own OWNER plain;
SQL
my $start = mark($node);
my $time = $admin->query('SELECT now()');
$admin->query("INSERT INTO secret VALUES ('swordfish'); ANALYZE");

# The start is in the archive, and the slot has a drop that could be taken back.
push_to_archive($node);
$admin->query(
	"SELECT pg_create_logical_replication_slot('s', 'test_decoding');
	 SELECT pg_drop_replication_slot('s');
	 SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
set_restore_command($node, qq{touch "$fetched"; } . restore_command($node));

my %argument = (
	pg_lsn => $start,
	text => $start,
	anycompatible => $start,
	'timestamp with time zone' => $time,
	boolean => 'false',
	integer => 100,
	jsonb => $admin->query('SELECT slotctl.export_slots()'),
	'name[]' => '{s}',
	'xid[]' => '{1}',
	slot_name => 's',
	plugin => 'test_decoding',
	on_diverged => 'refuse',
	options => "{restart-lsn,$start}",
	ignore_columns => '{}',
	matching => '{}',
	on_conflict => 'overwrite',
	tables => '{secret}');

# Each object's name, and what stands for it after FROM.
sub objects
{
	my $member =
	  "JOIN pg_depend ON objid = o.oid AND classid = o.tableoid AND deptype = 'e'
		AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_slotctl')";
	my @objects = map { [ $_, "slotctl.$_" ] } split /\n/,
	  $admin->query("SELECT relname FROM pg_class o $member ORDER BY 1");

	for (split /\n/, $admin->query(<<"SQL"))
SELECT proname, pronamespace::regnamespace, pg_get_function_identity_arguments(o.oid)
FROM pg_proc o $member
WHERE 'internal'::regtype <> ALL (proargtypes)
  AND prorettype NOT IN ('event_trigger'::regtype, 'fdw_handler'::regtype)
ORDER BY o.oid
SQL
	{
		my ($name, $schema, $parameters) = split /\|/, $_, 3;
		my @arguments;

		for (grep { not /^OUT / } split /, /, $parameters)
		{
			my ($variadic, $parameter, $type) =
			  /^(?:IN |INOUT )?(VARIADIC |)(\S+) (.*)/;
			my $value = $argument{$parameter} // $argument{$type};

			$type = 'secret' if $type eq 'anyelement';
			$type = 'pg_lsn' if $type eq 'anycompatible';
			push @arguments,
			  $variadic . (defined $value ? "'$value'" : 'NULL') . "::$type";
		}
		push @objects,
		  [ $name, "$schema.$name(" . join(', ', @arguments) . ')' ];
	}

	# The library takes these over from the server.
	for my $name (map { "pg_logical_slot_${_}_changes" }
		qw(get peek get_binary peek_binary))
	{
		push @objects,
		  map { [ $name, "$name('s', NULL, NULL, $_)" ] }
		  "'restart-lsn', '$start'", "'restart-time', '$time'";
	}
	return @objects;
}

# Who connects, and what they run, for an object and a role.
my %routes = (
	directly => sub { ($_[1], "SELECT * FROM $_[0]") },
	'after SET ROLE' =>
	  sub { ('consumer', "SET ROLE $_[1]; SELECT * FROM $_[0]") },
	'in a statement prepared with more rights' => sub {
		(   'consumer',
			"RESET ROLE; DEALLOCATE ALL; PREPARE p AS SELECT * FROM $_[0];
			 SET ROLE $_[1]; EXECUTE p");
	},
	'in a function of theirs that a consumer calls' => sub {
		(   'consumer', "SET ROLE $_[1]; DROP FUNCTION IF EXISTS own.f_$_[1];
			 CREATE FUNCTION own.f_$_[1]() RETURNS SETOF text SECURITY DEFINER
			 LANGUAGE sql AS \$\$ SELECT r::text FROM $_[0] r \$\$;
			 RESET ROLE; SELECT own.f_$_[1]()");
	},
	'in a parallel plan' => sub {
		(   $_[1], "SELECT set_config(name, 'on', false) FROM pg_settings
			 WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
			 SELECT * FROM $_[0]");
	});

my $state =
  "SELECT slot_name, restart_lsn, confirmed_flush_lsn, (SELECT count(*) FROM secret)
	FROM pg_replication_slots WHERE plugin <> 'pg_slotctl'";
my $state_before = $admin->query($state);
my @objects = objects();
my %sessions = map { $_ => session($node, user => $_) } 'consumer',
  keys %open_to;

# A worker would run the command too, to try it.
my $launcher = suspend_launcher($node);
wait_until(
	$node,
	"SELECT count(*) = 0 FROM pg_stat_activity
	 WHERE backend_type ~ 'pg_slotctl' AND pid <> $launcher");

cmp_ok(scalar @objects, '>', 80, 'the objects are found');
for my $role (sort keys %open_to)
{
	unlink $fetched;
	for my $route (sort keys %routes)
	{
		my @wrong;

		for (@objects)
		{
			my ($name, $from) = @$_;
			my ($user, $sql) = $routes{$route}->($from, $role);
			my ($output, $messages) = $sessions{$user}->attempt($sql);

			push @wrong, "$from: $output $messages"
			  if sqlstate($messages) ne
			  ($name =~ $open_to{$role} ? 'ok' : '42501')
			  or "$output $messages" =~ /swordfish/;
		}
		is(join("\n", @wrong), '', "$role, $route");
	}

	# The time functions read WAL.
	is(!!-e $fetched, $role eq 'monitor', "$role and the restore command");
}
resume($launcher);

my %settings = map { split /\|/, $_, 2 } split /\n/, $admin->query(
	"SELECT substr(name, 9), quote_literal(setting) FROM pg_settings
	 WHERE name ~ '^slotctl\\.' ORDER BY 1");
for my $way (
	'SET %s = %s',
	"SELECT set_config('%s', %s, false)",
	'ALTER ROLE plain SET %s = %s',
	'ALTER DATABASE own SET %s = %s',
	"CREATE OR REPLACE FUNCTION own.f() RETURNS int LANGUAGE sql SET %s = %s AS 'SELECT 1'"
  )
{
	my @changed = grep {
		my $sql = sprintf $way, "slotctl.$_", $settings{$_};

		sqlstate(($sessions{plain}->attempt($sql))[1]) eq 'ok'
	} sort keys %settings;

	is("@changed", "@open_settings", "settings that are open to $way");
}
{
	my ($output, $messages) = $sessions{plain}->attempt(
		'SHOW ALL; SHOW slotctl.restore_command; TABLE pg_settings;
		 TABLE pg_file_settings; EXPLAIN (SETTINGS) SELECT');

	like($output, qr/slotctl.restore_prefetch/,
		"an ordinary role sees settings");
	unlike("$output $messages", qr/touch "/, 'but not the restore command');
}

# A superuser's view lends its owner's grants, but not REPLICATION.
my @readers =
  grep { $_->[0] !~ $open_to{monitor} and $_->[0] !~ /_history$/ } @objects;
$admin->query(
	join '',
	map { "CREATE VIEW own.v$_ AS SELECT r::text FROM $readers[$_][1] r;" }
	  0 .. $#readers);
$admin->query(
	'GRANT SELECT ON ALL TABLES IN SCHEMA own TO PUBLIC;
	 GRANT USAGE ON FOREIGN SERVER pg_slotctl TO plain;
	 GRANT pg_read_all_data, pg_write_all_data TO plain');
is_deeply(
	[
		map { $readers[$_][1] } grep {
			sqlstate(($sessions{monitor}->attempt("TABLE own.v$_"))[1]) ne
			  '42501'
		} 0 .. $#readers
	],
	[],
	"through a superuser's view");

fails_with(
	$node,
	"SELECT format('CREATE FOREIGN TABLE own.log (%s) SERVER pg_slotctl',
		string_agg(format('%I %s', attname, atttypid::regtype), ',' ORDER BY attnum))
	 FROM pg_attribute WHERE attrelid = 'slotctl.change_log'::regclass AND attnum > 0 \\gexec
	 TABLE own.log",
	'42501',
	qr/use replication slots/,
	'through a foreign table of their own',
	user => 'plain');

for my $relation (map { $_->[1] } grep { $_->[1] !~ /\(/ } @objects)
{
	is_deeply(
		[
			grep { sqlstate(($sessions{plain}->attempt($_))[1]) eq 'ok' }
			  "INSERT INTO $relation DEFAULT VALUES",
			"DELETE FROM $relation",
			"TRUNCATE $relation",
			"REFRESH MATERIALIZED VIEW $relation"
		],
		[],
		"pg_write_all_data cannot change $relation");
}

is($admin->query($state), $state_before, 'no slot or row has changed');
like(
	sql($node,
		"SELECT data FROM slotctl.decode('$start')",
		user => 'consumer'),
	qr/swordfish/,
	'there was something to see');

done_testing();
