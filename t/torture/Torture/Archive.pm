# The WAL archive that all servers write to, and the script that reads it.
package Torture::Archive;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use PostgreSQL::Test::Utils;

my $kept_minutes = 10;

# The script gets a segment's path as $1, and where to put it as $2.  Its
# process ID serves as a random number.
my $copy = 'exec cp "$1" "$2"';
my %scripts = (
	sound => $copy,
	slow => 'sleep 0.0$(($$ % 10)); ' . $copy,
	holed => 'case $1 in *[05A]) echo "no such file" >&2; exit 1; esac; '
	  . $copy,
	failing => <<'SH' . $copy);
case $(($$ % 16)) in
0) echo "connection refused" >&2; exit 1 ;;
1) exit 0 ;;
2) exec head -c 300000 "$1" >"$2" ;;
3) exec head -c 1048576 /dev/zero >"$2" ;;
4) head -c 8192 "$1" >"$2"; kill -9 $$ ;;
5) exec cp "${1%?}0" "$2" ;;
esac
SH

sub new
{
	my ($class) = @_;
	my $self = bless { directory => PostgreSQL::Test::Utils::tempdir() },
	  $class;

	$self->behave('sound');
	return $self;
}

# Lines for postgresql.conf.  Both servers may store a segment at the same time.
sub conf
{
	my $directory = shift->{directory};

	return <<"CONF";
archive_mode = always
archive_command = 'cp "%p" "$directory/new.\$\$" && mv "$directory/new.\$\$" "$directory/%f"'
CONF
}

sub restore_command
{
	my $directory = shift->{directory};

	return qq{sh "$directory/fetch" "$directory/%f" "%p"};
}

# From now on, fetches are sound, slow, holed or failing.
sub behave
{
	my ($self, $manner) = @_;
	my $script = "$self->{directory}/fetch";

	append_to_file("$script.new", "$scripts{$manner}\n");
	rename "$script.new", $script or croak $!;
	return;
}

sub prune
{
	my ($self) = @_;

	unlink grep { (stat)[9] < time - 60 * $kept_minutes }
	  glob "$self->{directory}/0*";
	return;
}

1;
