# Marks reach no stream or publication.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main', conf => '
	slotctl.history_retention = 1s
	slotctl.time_map_retention = 1s');

sql($node, <<'SQL');
CREATE TABLE t (id int);
CREATE PUBLICATION everything FOR ALL TABLES;
SELECT pg_create_logical_replication_slot('plain', 'test_decoding');
SELECT pg_create_logical_replication_slot('published', 'pgoutput');
SQL
is(sql($node, 'SELECT tablename FROM pg_publication_tables'),
	't', "a publication of all tables has only the user's");

# Add marks until old ones have been removed as well.
my $first = mark($node);
wait_until(
	$node,
	"CHECKPOINT; SELECT FROM slotctl.mark();
	 SELECT min(create_lsn) > '$first' FROM slotctl.txn_lsn_time");
sql($node, 'INSERT INTO t VALUES (1)');

is( sql($node,
		"SELECT data FROM pg_logical_slot_get_changes('plain', NULL, NULL, 'include-xids', 'off')"
	),
	"BEGIN\ntable public.t: INSERT: id[integer]:1\nCOMMIT",
	'test_decoding shows not even an empty transaction');
is( sql($node,
		"SELECT string_agg(chr(get_byte(data, 0)), '')
		 FROM pg_logical_slot_get_binary_changes('published', NULL, NULL,
			'proto_version', '1', 'publication_names', 'everything', 'messages', 'on')"
	),
	'BRIC',
	'nor does pgoutput');

done_testing();
