# Random damage to valid input.  Call seed() first.  SLOTCTL_FUZZ multiplies the
# number of inputs that the fuzz tests try.
package SlotCtl::Fuzz;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use SlotCtl::Test;

our @EXPORT_OK = qw(rounds mutate literal sqlstate);

my @fragments = (
	split(//, q{"'\\/.,:;%_-+*$()[]{} 019afFzZ}), "\t",
	"\n", "\x01",
	"\x7f", "\x{e9}",
	"\x{4e2d}", "\x{1f418}",
	qw(%s %n "" .. 4294967296 18446744073709551616));

sub rounds { return int($_[0] * ($ENV{SLOTCTL_FUZZ} || 1)) }

# The text after one to three random edits.
sub mutate
{
	my ($text) = @_;

	for (0 .. pick(0, 0, 1, 2))
	{
		my $at = int rand 1 + length $text;
		my $piece = substr $text, $at, 1 + int rand 8;
		my ($length, $replacement) = @{
			pick(
				[ 0, pick(@fragments) ],
				[ 1, pick(@fragments) ],
				[ 1, '' ],
				[ length $piece, uc $piece ],
				[ 0, $piece x pick(1, 2, 40) ],
				[ length $text, '' ])
		};

		substr $text, $at, $length, $replacement;
	}
	return $text;
}

# A string constant, written in ASCII.
sub literal
{
	my ($text) = @_;

	return "E'" . $text =~
	  s/([^ -~]|['\\])/sprintf '\\U%08X', ord $1/ger . "'";
}

# The first error's SQLSTATE in what attempt() gave: "ok" if there was no error,
# and "lost" if the connection was.
sub sqlstate
{
	my ($messages) = @_;

	return 'lost' if $messages =~ /connection to server was lost/;
	return $messages =~ /\bERROR:  (\w{5}):/ ? $1 : 'ok';
}

1;
