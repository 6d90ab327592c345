# Checks that each file under src/ includes only its own folder and the folders
# below it.
#
#	perl includes.pl FILE...

use strict;
use warnings FATAL => 'all';

# What each folder builds on.  It may also include all that those build on.
my %builds_on = (
	funcs => [qw(walsender asof undo)],
	walsender => ['failover'],
	bgworker => ['failover'],
	failover => ['position'],
	position => ['restart'],
	asof => ['changes'],
	undo => ['changes'],
	changes => [qw(oldrow position deparse)],
	oldrow => ['range'],
	range => ['restart'],
	deparse => ['base'],
	restart => ['history'],
	history => ['slot'],
	slot => ['wal'],
	wal => ['base'],
	base => []);

sub may_include
{
	my ($folder, $other) = @_;

	return $folder eq $other
	  || grep { may_include($_, $other) } @{ $builds_on{$folder} };
}

my $status = 0;
while (my $line = <<>>)
{
	my ($folder) = $ARGV =~ m{^src/(\w+)/};
	die "$ARGV: this folder is not listed in $0\n" unless $builds_on{$folder};

	my ($other) = $line =~ m{^\#\s*include\s+"(?:\.\./|src/)*(\w+)/};
	next if !$other || !$builds_on{$other} || may_include($folder, $other);
	warn "$ARGV:$.: error: $folder/ may not include $other/\n";
	$status = 1;
}
continue
{
	close ARGV if eof;
}
exit $status;
