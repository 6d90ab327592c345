# Filters C through the indent command in the arguments, hiding from it what it
# would spoil: compound literals, designated initializers, and comments that
# open with dashes.  Those keep the layout that their author gave them.
use strict;
use warnings FATAL => 'all';

use File::Temp;

local $/ = undef;
my $source = <STDIN>;
my @hidden;

my $opaque = qr{/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'}s;
my $braces = qr/(\{(?:$opaque|[^{}]|(?-1))*+\})/;
my $cast = qr/(?<=[=(,?:&\s])\((?:const |struct )?\w+ ?\**(?:\[\])?\)/;

# Stands in for the text with a word as long as its first line.
sub hide
{
	my ($text) = @_;
	my ($first_line) = $text =~ /(.*)/;
	my $word = 'HIDDEN' . @hidden . '_';

	push @hidden, $text =~ s/,\.(?=\w+ =)/, ./gr;
	return $word
	  . 'x' x (
		  length $first_line > length $word
		? length($first_line) - length $word
		: 0);
}

$source =~
  s{$opaque(*SKIP)(*FAIL)|$cast\ ?$braces|(?=\{\s*\.\w)$braces}{hide($&)}ge;
$source =~ s{/\* +---}{/*---KEEP}g;

my $file = File::Temp->new;
print {$file} $source;
close $file;
open STDIN, '<', "$file" or die "could not open $file: $!\n";
open my $indent, '-|', @ARGV or die "could not run $ARGV[0]: $!\n";
$source = <$indent>;
close $indent
  or die grep({ /^Error/ } split /^/, $source), "$ARGV[0] failed\n";

$source =~ s{/\*---KEEP}{/* ---}g;
$source =~ s/^([A-Za-z_]\S*)[ \t]+\*$/$1 */gm;
$source =~ s/\bHIDDEN(\d+)_x*/$hidden[$1]/g;
print $source;
