# docs/already-happened.md works on a server that has never had the extension,
# with no restart, and although checkpoints follow its first step.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_blocks doc_sql unread_blocks);
use SlotCtl::Test;
use SlotCtl::Wal qw(switch_wal);
use Test::More;

my $doc = 'docs/already-happened.md';
my $node = start_node(
	'main',
	preload => 0,
	extension => 0,
	conf => "log_line_prefix = '%m [%p] %u %x '");
my $rows = 'SELECT count(*), sum(hashtext(o::text)) FROM orders o';
my $before = sql(
	$node, "CREATE ROLE intern LOGIN;
	CREATE TABLE orders (id int PRIMARY KEY, item text); GRANT ALL ON orders TO intern;
	INSERT INTO orders SELECT g, md5(g::text) FROM generate_series(1, 500) g;
	CHECKPOINT; CREATE TABLE other (a int); $rows");
my %time = ('2026-12-25 12:50+00' => sql($node, 'SELECT now()'));

sql($node, 'BEGIN; DELETE FROM orders WHERE id > 1; COMMIT',
	user => 'intern');

is(sql($node, scalar doc_sql($doc, '1. Keep the WAL')),
	"t\nlogical", 'the first step');
wait_until($node, 'SHOW wal_keep_size', is => '100GB');
for (1 .. 3)
{
	sql($node, 'INSERT INTO other VALUES (1)');
	switch_wal($node, 1);
	sql($node, 'CHECKPOINT');
}

sql($node, scalar doc_sql($doc, '2. Install the extension'));
my ($xid) =
  sql($node, scalar doc_sql($doc, '3. Find the transaction', %time)) =~
  /\|(\d+)\|delete\|499$/;
ok($xid, 'the transaction is found');

my ($search) = doc_blocks(
	$doc, '5. Find who did it', 'sh',
	'-w 730' => "-w $xid",
	'/var/log/postgresql/postgresql.log' => $node->logfile);
like(
	(run_command([ 'sh', '-c', $search ]))[0],
	qr/ intern $xid /,
	'and so is who ran it');

is( sql($node,
		scalar doc_sql($doc, '4. Take it back', %time,
			"'{730}'" => "'{$xid}'")),
	"499\n500",
	'it is undone');
is(sql($node, $rows), $before, 'and the rows are as they were');

sql($node, scalar doc_sql($doc, '6. Afterwards'));
wait_until($node, 'SHOW wal_keep_size', is => '0');
is_deeply([ unread_blocks($doc, 'sql') ], [], 'no step is left out');
like(slurp_file('README.md') =~ s/^## .*//msr,
	qr/\(\Q$doc\E\)/, "the README's first screen links to the page");

done_testing();
