# A pgjdbc consumer whose saved offset is behind its slot resumes from that
# offset, after a seek or by the option restart-lsn.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $driver = '/usr/share/java/postgresql.jar';

plan
  skip_all => 'needs a JDK and pgjdbc'
  unless $ENV{SLOTCTL_REQUIRE_PEERS}
  or -e $driver and grep { -x "$_/javac" } split /:/,
  $ENV{PATH};

# pgjdbc cannot use a Unix socket.
my $node = start_node('main', conf => "listen_addresses = '127.0.0.1'");
my $url = sprintf 'jdbc:postgresql://127.0.0.1:%d/postgres?user=%s',
  $node->port, sql($node, 'SELECT current_user');

sub consume
{
	my ($output, $errors) = run_command(
		[
			qw(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp),
			$driver, 't/clients/Consumer.java', $url, 's', @_
		]);

	diag $errors if $errors;
	wait_until_inactive($node, 's');
	return $output;
}

sub rows { return join ' ', shift =~ /'(\w+)'$/gm }

my $open = session($node);
sql($node,
	"CREATE TABLE t (v text);
	 SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
$open->query("BEGIN; INSERT INTO t VALUES ('spans')");
sql($node, "INSERT INTO t VALUES ('$_')") for qw(saved lost);
$open->query('COMMIT');
sql($node, "INSERT INTO t VALUES ('stop')");

my $output = consume('read=0/0');
is(rows($output), 'saved lost spans stop', 'the consumer reads everything');

# It stored only the first transaction, though it confirmed them all.
my ($offset) = $output =~ /^(\S+) COMMIT$/m;
my ($expected) = $output =~ /COMMIT\n(.*)/s;
is(peek($node, 's'), '', 'the slot has nothing more to give');

is( consume("seek=$offset", "read=$offset"),
	"seek=$offset\nread=$offset\n$expected",
	'after a seek, it gets just what followed its offset');
is(consume("from=$offset"), "from=$offset\n$expected",
	'so it does with restart-lsn');

done_testing();
