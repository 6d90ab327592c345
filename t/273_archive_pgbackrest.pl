# A compressed pgBackRest repository serves as the archive, with the command
# that docs/archive.md gives.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Archive qw(segment_of push_to_archive);
use SlotCtl::Test;
use Test::More;

plan
  skip_all => 'needs pgBackRest'
  unless $ENV{SLOTCTL_REQUIRE_PEERS}
  or grep { -x "$_/pgbackrest" } split /:/,
  $ENV{PATH};

my ($command) = slurp_file('docs/archive.md') =~ /^\| pgBackRest \| `(.*?)`/m;
my $home = PostgreSQL::Test::Utils::tempdir;

# The server's commands inherit this.
local $ENV{PGBACKREST_CONFIG} = "$home/pgbackrest.conf";
my $node = start_node(
	'main', conf => "archive_mode = on
archive_command = 'pgbackrest --stanza=main archive-push %p'
slotctl.restore_command = '$command'
slotctl.history_max_size = 4MB");

append_to_file($ENV{PGBACKREST_CONFIG}, <<"CONF");
[global]
repo1-path=$home/repo
lock-path=$home/lock
log-level-file=off
compress-type=zst

[main]
pg1-path=@{[ $node->data_dir ]}
pg1-socket-path=@{[ $node->host ]}
pg1-port=@{[ $node->port ]}
CONF

my ($output, $errors) =
  run_command([qw(pgbackrest --stanza=main stanza-create)]);
plan skip_all => 'this pgBackRest is older than the server'
  if "$output$errors" =~ /unexpected control version/
  and not $ENV{SLOTCTL_REQUIRE_PEERS};
is("$output$errors", '', 'the repository is made');

sql($node, "
	CREATE TABLE t (id int PRIMARY KEY, pad text);
	INSERT INTO t SELECT g, repeat('x', 500) FROM generate_series(1, 2000) g");
my $rows =
  "SELECT count(*), md5(string_agg(r::text, '' ORDER BY id)) FROM %s r";
my $before = sql($node, sprintf $rows, 't');
my $start = sql($node,
	"SELECT lsn FROM pg_create_logical_replication_slot('control', 'test_decoding')"
);
mark($node);
sql($node, "UPDATE t SET pad = pad || id; DELETE FROM t WHERE id % 2 = 0");
my $end = now_lsn($node);
my $digest =
  "SELECT count(*), md5(string_agg(concat_ws('|', lsn, xid, data), '')) FROM %s WHERE data LIKE 'table %%'";
my $control = sql(
	$node,
	sprintf $digest,
	"pg_logical_slot_peek_changes('control', '$end', NULL)");
like($control, qr/^3000\|/, 'the control slot has the changes');
sql($node, "SELECT pg_drop_replication_slot('control')");

push_to_archive($node);
my $segment = segment_of($node, $start);
my ($file) = glob "$home/repo/archive/main/*/*/$segment-*";
like($file, qr/\.zst$/, 'the archive is compressed');

my $decode = sprintf $digest, "slotctl.decode('$start', '$end')";
is(sql($node, $decode), $control, 'a range equals the control slot');
is(sql($node, sprintf $rows, "slotctl.as_of(NULL::t, '$start')"),
	$before, 'and the old rows are there');

truncate $file, (-s $file) / 2 or die "$file: $!";
fails_with(
	$node, $decode, '55000',
	qr/$segment.*printed: .*ERROR/s,
	"pgBackRest's complaint about a cut file is quoted");
unlink $file;
fails_with(
	$node, $decode, '55000',
	qr/$segment.*exit code 1/s,
	'a missing file is named');

done_testing();
