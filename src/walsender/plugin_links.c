/*
 * plugin_links.c
 *	  Making a walsender load this library in place of a slot's output plugin.
 *
 * The server finds a plugin by searching dynamic_library_path for its name.
 * While a walsender waits for a command, its path begins with a directory of
 * symbolic links to this library, each named after a plugin.  The server sees
 * that the file is one it has loaded already, and calls our plugin entry point.
 *
 * Two things must never happen.
 *
 * Nothing but a plugin may be looked up through the links, since a plugin's
 * library can also hold SQL functions.  So the directory leaves the path as
 * soon as a SQL statement has been parsed.
 *
 * A link must never lead to any file but the one that is loaded, or the server
 * would load the library a second time.  So the directory is emptied when the
 * server starts, and is not used once a package upgrade has replaced the file.
 */
#include "postgres.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "slot/slot_access.h"
#include "walsender/plugin_links.h"

/* Backup tools leave out the contents of pg_stat_tmp. */
#define LINK_DIRECTORY PG_STAT_TMP_DIR "/pg_slotctl_plugins"

/* These always get a link: another session may yet create their first slot. */
static const char *const common_plugins[] = {"pgoutput", "test_decoding", "wal2json", "decoderbufs"};

/* This library's file, as it was when it was loaded. */
static char library_path[MAXPGPATH];
static struct stat library_status;

/* The absolute path of LINK_DIRECTORY. */
static char directory[MAXPGPATH];

/* What the session had SET dynamic_library_path to; NULL if it had not. */
static char *session_value = NULL;

/* For the postmaster: finds this library's file, and removes any old links. */
void
plugin_links_install(void)
{
	Dl_info		info;

	snprintf(directory, sizeof(directory), "%s/%s", DataDir, LINK_DIRECTORY);
	if (access(directory, F_OK) == 0)
		(void) rmtree(directory, true);
	if (dladdr(common_plugins, &info) != 0 && stat(info.dli_fname, &library_status) == 0)
		strlcpy(library_path, info.dli_fname, sizeof(library_path));
}

static bool
library_is_unchanged(void)
{
	struct stat status;

	return stat(library_path, &status) == 0 &&
		status.st_dev == library_status.st_dev && status.st_ino == library_status.st_ino;
}

static void
make_link(const char *plugin)
{
	char		path[MAXPGPATH];

	if (first_dir_separator(plugin) != NULL)
		return;
	join_path_components(path, directory, plugin);
	if (symlink(library_path, path) != 0 && errno != EEXIST)
		ereport(LOG,
				errcode_for_file_access(),
				errmsg("could not create symbolic link \"%s\": %m", path));
}

static void
make_links(void)
{
	List	   *slots = slots_read();
	ListCell   *cell;

	(void) MakePGDirectory(directory);
	for (size_t i = 0; i < lengthof(common_plugins); i++)
		make_link(common_plugins[i]);
	foreach(cell, slots)
	{
		const ReplicationSlot *slot = lfirst(cell);

		if (SlotIsLogical(slot) && !slot_is_own(slot) && NameStr(slot->data.plugin)[0] != '\0')
			make_link(NameStr(slot->data.plugin));
	}
	list_free_deep(slots);
}

/* Are the links in the path? */
bool
plugin_links_are_enabled(void)
{
	return directory[0] != '\0' && strncmp(Dynamic_library_path, directory, strlen(directory)) == 0;
}

/* NULL resets it. */
static void
set_path(const char *value)
{
	SetConfigOption("dynamic_library_path", value, PGC_SUSET, PGC_S_SESSION);
}

/*
 * Makes a link for the plugin of every slot, and puts the links first in the
 * path, if that is possible.  Inside a transaction the path is left as it is,
 * since an abort would undo the change.
 */
void
plugin_links_enable(void)
{
	char	   *path;

	if (!library_is_unchanged() || first_path_var_separator(directory) != NULL)
	{
		plugin_links_disable();
		return;
	}
	make_links();
	if (IsTransactionOrTransactionBlock())
		return;
	plugin_links_disable();

	/* Only a reset tells whether the value is the session's own. */
	path = pstrdup(Dynamic_library_path);
	set_path(NULL);
	if (session_value != NULL)
		pfree(session_value);
	session_value = strcmp(path, Dynamic_library_path) == 0 ? NULL :
		MemoryContextStrdup(TopMemoryContext, path);

	set_path(path[0] == '\0' ? directory : psprintf("%s:%s", directory, path));
}

/* Gives dynamic_library_path the value that it would have without the links. */
void
plugin_links_disable(void)
{
	if (plugin_links_are_enabled())
		set_path(session_value);
}

/* A sentence that says why the plugin was loaded directly, not through a link. */
const char *
plugin_links_why_missed(const char *plugin)
{
	if (first_dir_separator(plugin) != NULL)
		return psprintf("The slot's plugin, \"%s\", is named by a path.", plugin);
	if (!library_is_unchanged())
		return "The library file of pg_slotctl has been replaced, and the server has not been restarted since.";
	if (first_path_var_separator(directory) != NULL)
		return "The path of the data directory contains a colon.";
	return psprintf("No slot used plugin \"%s\" when this connection finished its last command, or directory \"%s\" is not writable.",
					plugin, LINK_DIRECTORY);
}
