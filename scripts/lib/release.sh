# shellcheck shell=bash
#
# What the archive and the Debian package share.  Both hold the last commit.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Sets release to the name and version, such as pg_slotctl-1.2.3.
find_release() {
	need git:git
	git -C "$top" cat-file -e HEAD:./META.json 2>/dev/null ||
		die "a release is made from a commit, and $top is not a git checkout"
	git -C "$top" diff --quiet HEAD -- . || say "leaving out changes that are not committed"
	release=pg_slotctl-$("$top/scripts/check-version")
	mkdir -p "$top/build"
}

# archive FORMAT: writes the release to standard output.
archive() { git -C "$top" archive --format="$1" --prefix="$release/" HEAD; }
