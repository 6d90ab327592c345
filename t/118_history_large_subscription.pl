# A subscription creates and drops a slot for each table that it copies.  That
# neither stalls the publisher's history nor shortens it.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $tables = 200;
my $publisher = start_node('pub', conf => 'slotctl.mark_interval = 100ms');
my $subscriber = start_node('sub', preload => 0, extension => 0);

sub for_each_table
{
	my ($statement) = @_;

	return join ';', map { sprintf $statement, "t$_" } 1 .. $tables;
}

sql($_, for_each_table('CREATE TABLE %s (id int)'))
  for $publisher, $subscriber;
sql($publisher, 'CREATE PUBLICATION p FOR ALL TABLES');
my $start = mark($publisher);
sql($publisher, for_each_table('INSERT INTO %s VALUES (1)'));

sql($subscriber,
	"CREATE SUBSCRIPTION s CONNECTION '${\ $publisher->connstr } dbname=postgres'
	 PUBLICATION p");
wait_until($subscriber,
	"SELECT count(*) = $tables FROM pg_subscription_rel WHERE srsubstate = 'r'"
);

is( sql($subscriber, for_each_table('TABLE %s')),
	join("\n", (1) x $tables),
	'every table is copied');
mark($publisher);
is( sql($publisher,
		"SELECT state, oldest_lsn <= '$start' FROM slotctl.history"),
	'ready|t',
	'the publisher keeps its window');
is( sql($publisher,
		"SELECT count(*) FROM slotctl.decode('$start') WHERE data LIKE 'table public.%'"
	),
	$tables,
	'and can decode it');
ok(!$publisher->log_contains(qr/WARNING/), 'nothing needed a warning');

done_testing();
