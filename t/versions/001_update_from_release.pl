# A primary and its standby go from version 1.0 to this one, a step at a time.
# After each step, all that was stored under 1.0 works, and so does new work.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($work, $prefix) = @ENV{qw(SLOTCTL_WORK SLOTCTL_PREFIX)};
my $primary = start_node(
	'primary',
	install => "$work/primary$prefix",
	conf => 'wal_keep_size = 64MB');
my $standby =
  start_standby('standby', $primary, install => "$work/standby$prefix");
is(installed_version($primary), '1.0', 'the released extension is installed');

sql($primary,
	'CREATE TABLE t (id int PRIMARY KEY); CREATE ROLE watcher LOGIN IN ROLE pg_monitor'
);
make_slot($primary, 'cdc');
my $start = mark($primary);
my $start_time = sql($primary, 'SELECT now()');
insert($primary, 1);
sql($primary,
	"SELECT slotctl.create_slot('past', 'test_decoding', '$start')");
my $export = export_slots($primary);
my $first_commit = sql($primary, "SELECT slotctl.lsn_at('$start_time')");
sql($primary, <<"SQL");
CREATE VIEW my_history AS SELECT * FROM slotctl.history;
CREATE VIEW my_status AS SELECT * FROM slotctl.history_status();
CREATE VIEW my_slots AS SELECT * FROM slotctl.slots;
CREATE VIEW my_slot_status AS SELECT * FROM slotctl.slot_status();
CREATE VIEW my_changes AS SELECT * FROM slotctl.changes('$start');
CREATE VIEW my_log AS SELECT * FROM slotctl.change_log WHERE commit_lsn >= '$start';
CREATE VIEW my_decode AS SELECT * FROM slotctl.decode('$start'::pg_lsn);
CREATE VIEW my_undo AS SELECT line FROM slotctl.undo('$start', tables => '{t}') line;
GRANT SELECT ON my_history, my_slots TO watcher;
SQL
my $rows = 1;

sub installed_version
{
	my ($node, %opt) = @_;

	return sql($node,
		"SELECT extversion FROM pg_extension WHERE extname = 'pg_slotctl'",
		%opt);
}

# Replaces the node's files, as a package would.
sub swap_library
{
	my ($node) = @_;

	$node->stop;
	system_or_bail('cp', '-R', "$work/update/.", "$work/" . $node->name);
	return $node->start;
}

sub everything_works
{
	my ($step) = @_;

	wait_for_history($primary);
	insert($primary, ++$rows);
	my $all = join ' ', 1 .. $rows;
	my $listed = "SELECT string_agg(new_row->>'id', ' ') FROM";

	return subtest $step => sub {
		is(ids(peek($primary, 'past')), $all, 'the slot that 1.0 made');
		is(sql($primary, "SELECT slotctl.lsn_at('$start_time')"),
			$first_commit, 'its marks');
		sql($primary,
			"SELECT slotctl.create_slot('again', 'test_decoding', '$start')");
		is(ids(peek($primary, 'again')), $all, 'its window');
		sql($primary,
			"SELECT pg_drop_replication_slot('again'), pg_drop_replication_slot('past')"
		);
		like(import_slots($primary, $export),
			qr/^past\|created\|/m, 'its export');
		is(ids(peek($primary, 'past')), $all, 'and the slot from that');

		is(sql($primary, "$listed $_"), $all, $_) for qw(my_changes my_log);
		is(ids(sql($primary, 'SELECT data FROM my_decode')),
			$all, 'my_decode');
		is( sql($primary,
				"SELECT count(*) FROM my_undo WHERE line ~ 'DELETE FROM'"),
			$rows,
			'my_undo');
		is(sql($primary, 'SELECT state FROM my_status'), 'ready',
			'my_status');
		is(sql($primary, 'SELECT count(*) FROM my_slot_status'),
			2, 'my_slot_status');
		is( sql($primary,
				'SELECT state, slot_name FROM my_history, my_slots ORDER BY 2',
				user => 'watcher'),
			"ready|cdc\nready|past",
			'my_history and my_slots');
		is( sql($primary,
				"BEGIN; SELECT slotctl.flashback('$start'); SELECT count(*) FROM t; ROLLBACK"
			),
			"$rows\n0",
			'flashback');

		is( consume($primary, 'cdc'),
			$rows == 2 ? '1 2' : $rows,
			'the consumer goes on');
		mark($primary);
		catch_up($primary, $standby);
		wait_for_sync($primary, $standby, $_) for qw(cdc past);
		wait_for_history($standby);
		is( sql($standby,
				"SELECT h.state, slot_name, failover_ready
				 FROM (SELECT * FROM slotctl.history) h, slotctl.slots ORDER BY 2"),
			"ready|cdc|t\nready|past|t",
			'the standby follows');
	};
}

# All that the catalogs say of the extension's members, without OIDs.
sub members
{
	my ($db) = @_;

	return sql($primary, <<'SQL', db => $db);
SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), c.description,
                 pg_get_functiondef(p.oid), p.proacl, pg_get_viewdef(r.oid), r.relacl, r.reloptions,
                 (SELECT array_agg((attname, format_type(atttypid, atttypmod), attacl) ORDER BY attnum)
                  FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0),
                 (SELECT array_agg(pg_get_indexdef(indexrelid) ORDER BY pg_get_indexdef(indexrelid))
                  FROM pg_index WHERE indrelid = r.oid)) AS member
FROM pg_depend d
JOIN pg_extension e ON e.oid = refobjid AND extname = 'pg_slotctl' AND deptype = 'e'
LEFT JOIN pg_description c ON (classoid, objoid, c.objsubid) = (classid, objid, 0)
LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
LEFT JOIN pg_class r ON (r.tableoid, r.oid) = (classid, objid)
ORDER BY member
SQL
}

everything_works('both nodes run 1.0');
swap_library($primary);
everything_works('the primary has the new library');
is(installed_version($primary), '1.0', 'and the extension is still at 1.0');

sql($primary, 'ALTER EXTENSION pg_slotctl UPDATE');
everything_works(
	'the extension is updated, and the standby runs the old library');
swap_library($standby);
everything_works('both nodes have the new library');

sql($primary, 'CREATE DATABASE fresh');
sql($primary, 'CREATE EXTENSION pg_slotctl', db => 'fresh');
isnt(installed_version($primary, db => 'fresh'),
	'1.0', 'a fresh database gets the new version');
is( installed_version($primary),
	installed_version($primary, db => 'fresh'),
	'which the update led to');
is_deeply(
	[ split /\n/, members('postgres') ],
	[ split /\n/, members('fresh') ],
	'both have the same objects');

insert($primary, ++$rows);
fail_over($primary, $standby);
is(consume($standby, 'cdc'), $rows, 'the consumer goes on after a failover');
is( ids(peek($standby, 'past')),
	join(' ', 1 .. $rows),
	'and the past slot is whole');

unlike(
	slurp_file($_->logfile),
	qr/history is stalled|terminated by signal/,
	$_->name . ' logged no trouble') for $primary, $standby;

done_testing();
