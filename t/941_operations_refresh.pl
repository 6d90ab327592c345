# A job that refreshes every materialized view succeeds and erases nothing of ours.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'slotctl.mark_interval = 1h');

sub refresh_all
{
	my ($before, $after) = @_;

	return sql(
		$node,
		"SELECT format('REFRESH MATERIALIZED VIEW $before %I.%I $after', schemaname, matviewname)
		 FROM pg_matviews \\gexec");
}

# The user's view has the name of one of ours.
sql($node,
	'CREATE TABLE t (id int PRIMARY KEY);
	 CREATE MATERIALIZED VIEW txn_lsn_time AS SELECT count(*) FROM t;
	 CREATE UNIQUE INDEX ON txn_lsn_time (count)');
my $start = mark($node);
sql($node, 'INSERT INTO t VALUES (1)');
mark($node);

for my $form (
	[ '', '' ],
	[ 'CONCURRENTLY', '' ],
	[ '', 'WITH NO DATA' ],
	[ '', 'WITH DATA' ])
{
	refresh_all(@$form);
	is( sql($node,
			"SELECT count(*) FROM slotctl.txn_lsn_time WHERE create_lsn = '$start'"
		),
		1,
		"a mark survives REFRESH @$form");
}
is(sql($node, 'TABLE public.txn_lsn_time'),
	1, "the user's view was refreshed");
is( sql($node, "SELECT count(*) FROM slotctl.change_log WHERE op = 'insert'"),
	1,
	'the window is whole');

my $refresh = 'REFRESH MATERIALIZED VIEW slotctl.txn_lsn_time';
sql($node, 'CREATE ROLE job LOGIN');
fails_with(
	$node, $refresh, '42501',
	qr/materialized view txn_lsn_time/,
	'another role may not refresh',
	user => 'job');
SKIP:
{
	skip 'MAINTAIN came in 17', 1 if major() < 17;
	sql($node, 'GRANT pg_maintain TO job');
	like(
		(attempt($node, $refresh, user => 'job'))[1],
		qr/NOTICE: .* skipping/,
		'unless it has MAINTAIN');
}

sql($node, 'SELECT slotctl.disable_history()');
refresh_all('', '');
is(sql($node, 'SELECT state FROM slotctl.history'),
	'off', 'disabled history stays disabled');

done_testing();
