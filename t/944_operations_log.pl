# Each call that places a slot, switches history or undoes changes writes one
# line to the server log: who, where and which positions, but no row data.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Stream qw(receive);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main',
	conf => "log_statement = none\nlog_min_error_statement = log");
my $lsn = qr{[0-9A-F]+/[0-9A-F]+};

sql($node,
	'CREATE TABLE t (id int PRIMARY KEY, name text); CREATE ROLE dba LOGIN SUPERUSER'
);
my $start = mark($node);
sql($node, "INSERT INTO t VALUES (1, 'private')");
my $end = mark($node);

# One test: the statements log this line of ours and no other, or else none.
sub logs
{
	my ($sql, $line, $name) = @_;
	my $offset = -s $node->logfile;

	attempt($node, $sql, user => 'dba');
	my $logged = join "\n",
	  slurp_file($node->logfile, $offset) =~ /LOG:  (pg_slotctl: .*)/g;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($logged, '', $name) if not defined $line;
	return like($logged,
		qr/\Apg_slotctl: role "dba" in database "postgres" $line\z/, $name);
}

logs(
	"SELECT slotctl.create_slot('s', 'test_decoding', '$start')",
	qq{created slot "s" at $start},
	'create_slot');
logs("SELECT slotctl.create_slot('early', 'test_decoding', '0/1')",
	undef, 'nothing for a refusal');
logs(
	"SELECT pg_create_logical_replication_slot_lsn('aux', 'test_decoding', true, '$start')",
	qq{created slot "aux" at $start},
	"pg_tm_aux's call");
logs(
	"SELECT slotctl.seek_slot('s', '$end', force => true)",
	qq{moved slot "s" from $start to $end with force},
	'seek_slot');
logs("SELECT slotctl.peek_changes('s', NULL, NULL, 'restart-lsn', '$start')",
	undef, 'nothing for a peek');
logs(
	"SELECT $_('s', '$end', NULL, 'restart-lsn', '$start')",
	qq{read slot "s" from $start, and so moved it from $end to $end},
	"$_ with a start"
) for qw(slotctl.get_changes pg_logical_slot_get_changes);

my $state = sql($node, 'SELECT slotctl.export_slots()');
logs("SELECT slotctl.import_slots('$state')",
	undef, 'nothing for an import that changes nothing');
logs(
	"SELECT pg_drop_replication_slot('s'); SELECT slotctl.import_slots('$state')",
	qq{imported slot "s" at $end},
	'import_slots');
logs(
	"SELECT pg_drop_replication_slot('s'); SELECT slotctl.restore_slot('s')",
	qq{restored slot "s" at $end},
	'restore_slot');

my $offset = -s $node->logfile;
receive($node, 's', options => { 'restart-lsn' => $start });
like(
	slurp_file($node->logfile, $offset),
	qr/pg_slotctl: role .* rewound replication slot "s" from $end to $start/,
	'a stream that starts earlier');

my $range = "changes that committed between $start and $end";
logs("SELECT slotctl.$_('$start', '$end')",
	"asked for a script to $_ $range", $_)
  for qw(undo redo);
logs("SELECT slotctl.conflicts('$start', '$end')",
	undef, 'nothing for conflicts');
logs(
	qq{SELECT slotctl.flashback('$start', '$end', matching => '{"name": "private"}')},
	"undid 1 $range, in transaction \\d+",
	'flashback');

logs("SELECT slotctl.${_}_history()", "${_}d history at $lsn", "${_}_history")
  for qw(disable enable);
wait_for_history($node);
logs(
	'DROP EXTENSION pg_slotctl',
	"dropped the extension and its history at $lsn",
	'DROP EXTENSION');

unlike(slurp_file($node->logfile),
	qr/private/, 'neither a row nor an argument is in the log');

done_testing();
