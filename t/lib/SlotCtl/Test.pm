# What the TAP tests share.  Nodes are plain PostgreSQL::Test::Cluster objects.
# Functions that run SQL take the options db (default postgres) and user.
#
# The environment can set:
#   SLOTCTL_SEED      the seed of randomized tests, or "random"
#   SLOTCTL_DECODERS  slotctl.max_parallel_decoders of every node
#   SLOTCTL_TEMPLATE  a cluster to copy instead of running initdb
package SlotCtl::Test;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SlotCtl::Session;
use Test::More;
use Time::HiRes qw(usleep);

## no critic (ProhibitAutomaticExportation)
our @EXPORT = qw(
  init_node start_node start_standby restart_with crash set_config
  allow_plugins has_plugin major sql attempt session
  await wait_until wait_for_history wait_until_blocked wait_until_inactive
  mark now_lsn peek ids slot_names leftovers fails_with warns_with hinted
  seed pick
);

my $failure = qr/\b(?:ERROR|FATAL|PANIC|error):/;

# The server's modules send what die() says to a log file only.
$SIG{__DIE__} = sub { diag @_ if defined $^S and not $^S };

# Makes a node without starting it.  Autovacuum is off, since its locks,
# snapshots and empty transactions would come at random.  Options:
#   preload => 0     leave the library out of shared_preload_libraries
#   conf => '...'    more lines for postgresql.conf
#   initdb => [...]  options for initdb; without any, WAL segments are 1MB
#   install => path  another installation than the one under test
sub init_node
{
	my ($name, %opt) = @_;
	my $node =
	  PostgreSQL::Test::Cluster->new($name, install_path => $opt{install});

	if ($ENV{SLOTCTL_TEMPLATE} and not $opt{initdb} and not $opt{install})
	{
		system_or_bail('cp', '-Rp', $ENV{SLOTCTL_TEMPLATE}, $node->data_dir);
	}
	else
	{
		system_or_bail(
			$node->installed_command('initdb'),
			qw(--no-sync --auth=trust --encoding=UTF8 --no-locale),
			@{ $opt{initdb} // ['--wal-segsize=1'] },
			'-D',
			$node->data_dir);
	}
	mkdir $_ for $node->backup_dir, $node->archive_dir;

	my ($host, $port) = ($node->host, $node->port);
	$node->append_conf('postgresql.conf', <<"CONF");
listen_addresses = ''
unix_socket_directories = '$host'
port = $port
fsync = off
autovacuum = off
restart_after_crash = off
log_line_prefix = '%m [%p] %b '
log_statement = all
shared_buffers = 16MB
max_connections = 30
max_wal_size = 128MB
wal_level = logical
wal_retrieve_retry_interval = 100ms
max_prepared_transactions = 10
max_replication_slots = 20
max_worker_processes = 16
CONF
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = 'pg_slotctl'")
	  if $opt{preload} // 1;
	$node->append_conf('postgresql.conf',
		"slotctl.max_parallel_decoders = $ENV{SLOTCTL_DECODERS}")
	  if $ENV{SLOTCTL_DECODERS};
	$node->append_conf('postgresql.conf', $opt{conf}) if $opt{conf};
	return $node;
}

# Starts a node, creates the extension and, if the library is preloaded, waits
# for history.  Takes the options of init_node, and extension => 0.
sub start_node
{
	my ($name, %opt) = @_;
	my $node = init_node($name, %opt);

	$node->start;
	if ($opt{extension} // 1)
	{
		sql($node, 'CREATE EXTENSION pg_slotctl');
		wait_for_history($node) if $opt{preload} // 1;
	}
	return $node;
}

# Starts a streaming standby, whose application_name is $name.  Options: conf, install.
sub start_standby
{
	my ($name, $upstream, %opt) = @_;
	my $node =
	  PostgreSQL::Test::Cluster->new($name, install_path => $opt{install});

	$upstream->backup($name);
	$node->init_from_backup($upstream, $name, has_streaming => 1);
	$node->append_conf('postgresql.conf', $opt{conf}) if $opt{conf};
	$node->start;
	return $node;
}

# Restarts with more lines in postgresql.conf.
sub restart_with
{
	my ($node, @lines) = @_;

	$node->append_conf('postgresql.conf', join "\n", @lines);
	$node->restart;
	return;
}

# Stops without a checkpoint, and starts again.
sub crash
{
	my ($node) = @_;

	$node->stop('immediate');
	$node->start;
	return;
}

# Changes settings with ALTER SYSTEM, and waits until new sessions have them.
sub set_config
{
	my ($node, %settings) = @_;
	my $loaded = sql($node, 'SELECT pg_conf_load_time()');

	sql($node, join '',
		map { "ALTER SYSTEM SET $_ = $settings{$_};" } keys %settings)
	  if %settings;
	$node->reload;
	wait_until($node, "SELECT pg_conf_load_time() > '$loaded'");
	return;
}

# Lets the node load these output plugins, if it restricts them at all.
sub allow_plugins
{
	my ($node, @plugins) = @_;
	my $allowed =
	  sql($node, "SELECT current_setting('output_plugin_libraries', true)");

	return if $allowed eq '';
	return set_config($node,
		output_plugin_libraries => join(', ', $allowed, @plugins));
}

# Is this library installed for the server under test?
sub has_plugin
{
	my ($plugin) = @_;
	my ($pkglibdir) = run_command([ 'pg_config', '--pkglibdir' ]);

	return scalar grep { -e "$pkglibdir/$plugin.$_" } qw(so dylib);
}

# The major version of the server under test.
sub major
{
	my ($version) = run_command([ 'pg_config', '--version' ]);

	return ($version =~ /(\d+)/)[0];
}

# Runs statements in a new connection, up to the first error.  Returns their
# output, and their errors, warnings and notices, each with its SQLSTATE.
sub attempt
{
	my ($node, $sql, %opt) = @_;
	my @options =
	  ('-v', 'VERBOSITY=verbose', $opt{user} ? ('-U', $opt{user}) : ());

	# A psql that cannot connect may be gone before it is sent the statements.
	local $SIG{PIPE} = 'IGNORE';
	my (undef, $output, $messages) = eval {
		$node->psql(
			$opt{db} // 'postgres', $sql,
			timeout => $PostgreSQL::Test::Utils::timeout_default,
			extra_params => \@options);
	};
	return ('', "psql: error: $@") if $@ =~ /Broken pipe/;
	croak "$@ while running: $sql" if $@;
	return ($output, $messages);
}

# Runs statements in a new connection and returns their output, or dies.
sub sql
{
	my ($node, $sql, %opt) = @_;
	my ($output, $messages) = attempt($node, $sql, %opt);

	croak "$messages\nwhile running: $sql"
	  if $messages =~ $failure;
	note $messages if $messages ne '';
	return $output;
}

# Opens a SlotCtl::Session.
sub session { return SlotCtl::Session->new(@_) }

# Waits until a function returns true.  On a timeout it dies, saying what it
# waited for: a text, or a function that gives one.
sub await
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $pause = 10_000;

	until ($condition->())
	{
		croak 'timed out waiting until ' . (ref $what ? $what->() : $what)
		  if time > $deadline;
		usleep($pause);
		$pause *= 1.5 if $pause < 300_000;
	}
	return;
}

# What may explain a timeout, for a reader who has no access to the logs.
sub _state_of
{
	my ($node, %opt) = @_;
	my ($history) =
	  attempt($node, 'SELECT state, detail FROM slotctl.history', %opt);
	my @complaints = grep { /\b(?:WARNING|ERROR|FATAL|PANIC):/ }
	  split /\n/, slurp_file($node->logfile);

	splice @complaints, 0, -3 if @complaints > 3;
	return join "\n", 'history on ' . $node->name . ": $history", @complaints;
}

# Waits until a query succeeds and returns true, or the option "is".
sub wait_until
{
	my ($node, $sql, %opt) = @_;
	my ($output, $messages);

	return await(
		sub {
			"$sql\nlast result: $output $messages\n" . _state_of($node, %opt);
		},
		sub {
			($output, $messages) = attempt($node, $sql, %opt);
			$output eq ($opt{is} // 't') and $messages !~ $failure;
		});
}

# Waits until history is ready, or in the state that the option "state" names.
sub wait_for_history
{
	my ($node, %opt) = @_;

	return wait_until(
		$node, 'SELECT state FROM slotctl.history',
		%opt, is => $opt{state} // 'ready');
}

# Waits until a session waits for a lock.
sub wait_until_blocked
{
	my ($node, $session) = @_;

	return wait_until($node,
		'SELECT pg_blocking_pids(' . $session->pid . ") <> '{}'");
}

# A walsender can hold its slot for a moment after the client has gone.
sub wait_until_inactive
{
	my ($node, $slot) = @_;

	return wait_until($node,
		"SELECT NOT active FROM pg_replication_slots WHERE slot_name = '$slot'"
	);
}

# Records a mark and returns its LSN.
sub mark
{
	my ($node, %opt) = @_;

	return sql($node, 'SELECT slotctl.mark()', %opt);
}

# A position after everything that has committed on a primary.
sub now_lsn
{
	my ($node) = @_;

	return sql($node, 'SELECT pg_current_wal_insert_lsn()');
}

# The row changes that a test_decoding slot holds, one a line.
sub peek
{
	my ($node, $slot, %opt) = @_;

	return sql(
		$node,
		"SELECT data FROM pg_logical_slot_peek_changes('$slot', NULL, NULL)
		 WHERE data LIKE 'table %'", %opt);
}

# The ids inserted into table t in test_decoding's output, separated by spaces.
sub ids { return join ' ', shift =~ /table public\.t: INSERT: id\S+:(\d+)/g }

# The names of all slots but keepers, sorted and separated by commas.
sub slot_names
{
	my ($node) = @_;

	return sql(
		$node,
		"SELECT string_agg(slot_name, ',' ORDER BY slot_name)
		 FROM pg_replication_slots WHERE slot_name !~ '^pg_slotctl_keeper_'");
}

# The temporary files, and the slots but keepers, in memory or on disk.
sub leftovers
{
	my ($node) = @_;
	my $data = $node->data_dir;

	return join ' ', slot_names($node) || (),
	  grep { not /pg_slotctl_keeper/ }
	  glob "$data/pg_replslot/* $data/base/pgsql_tmp/*";
}

sub _reports
{
	my ($level, $node, $sql, $sqlstate, $pattern, $name, %opt) = @_;
	my ($output, $messages) = attempt($node, $sql, %opt);
	my ($report) = $messages =~ /\b($level:  $sqlstate: .*)/s;

	local $Test::Builder::Level = $Test::Builder::Level + 2;
	ok(      defined $report
		  && $report =~ $pattern
		  && ($level eq 'ERROR' || $messages !~ /\bERROR:/), $name)
	  or diag "expected $level $sqlstate matching $pattern\n"
	  . "from: $sql\ngot: $messages";
	return ($output, $messages);
}

# fails_with(node, sql, sqlstate, pattern, test name, options): one test that
# the SQL fails so.  The pattern sees the message, detail and hint, which are
# also returned.
sub fails_with { return (_reports('ERROR', @_))[1] }

# The same for SQL that succeeds with a warning.  Returns its output.
sub warns_with { return (_reports('WARNING', @_))[0] }

# The position that a refusal's hint names.
sub hinted { return shift =~ m{HINT: .*?\b(\w+/\w+)} ? $1 : 'no position' }

# One of the arguments, at random.
sub pick { return $_[ rand @_ ] }

# Seeds rand() and returns the seed.  A failed run prints how to repeat it.
my $seed;

sub seed
{
	$seed = $ENV{SLOTCTL_SEED} || 1;
	$seed = 1 + int rand 1e9 if $seed eq 'random';
	srand $seed;
	note "seed $seed";
	return $seed;
}

END
{
	diag "repeat with SLOTCTL_SEED=$seed"
	  if defined $seed and ($? or not Test::More->builder->is_passing);
}

1;
