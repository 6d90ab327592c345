/*
 * checks.c
 *	  Checks of the server, and of the caller's rights and arguments.
 *
 * Rights are checked here and not with GRANT, because REPLICATION is an
 * attribute of a role and nothing can be granted to it.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "base/checks.h"
#include "base/compat.h"

/* Returns NULL, or sentences that name the minor release that the library needs. */
const char *
server_release_problem(void)
{
	if (server_minor() >= OLDEST_MINOR)
		return NULL;
	return psprintf("pg_slotctl needs PostgreSQL %d.%d or a later minor release, and this server is %d.%d. Update the server.",
					PG_MAJORVERSION_NUM, OLDEST_MINOR, PG_MAJORVERSION_NUM, server_minor());
}

/*
 * Reports at this level if the server's minor release is too old.  Returns
 * true if it is recent enough.
 */
bool
check_server_release(int level)
{
	const char *problem = server_release_problem();

	if (problem != NULL)
		ereport(level,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("pg_slotctl cannot work on this server"),
				errdetail_internal("%s", problem));
	return problem == NULL;
}

static bool
may_use_slots(void)
{
	return superuser() || has_rolreplication(GetUserId());
}

/*
 * Raises an error unless the caller may make, move or read a slot, or see row
 * data, and the server's release allows it.
 */
void
require_replication(void)
{
	(void) check_server_release(ERROR);
	if (!may_use_slots())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to use replication slots"),
				errdetail("This needs a superuser or a role with the REPLICATION attribute."),
				errhint("A superuser can run ALTER ROLE ... REPLICATION."));
}

/* The same for the views and the time functions, which show no row data. */
void
require_monitor(void)
{
	(void) check_server_release(ERROR);
	require_monitor_rights();
}

/* For the history view, which must also answer on a server that is too old. */
void
require_monitor_rights(void)
{
	if (!may_use_slots() && !has_privs_of_role(GetUserId(), ROLE_PG_MONITOR))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to inspect history and slots"),
				errdetail("This needs the privileges of pg_monitor or the REPLICATION attribute."),
				errhint("A superuser can run GRANT pg_monitor TO ..."));
}

/* Raises "permission denied to <action>" unless the caller is a superuser. */
void
require_superuser(const char *action)
{
	if (!superuser())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to %s", action),
				errdetail("Only a superuser may do this."),
				errhint("Connect as a superuser."));
}

/* Does output_plugin_libraries, on a server that has it, allow the plugin? */
static bool
plugin_is_trusted(const char *plugin)
{
	const char *setting = GetConfigOption("output_plugin_libraries", true, false);
	List	   *trusted;
	ListCell   *cell;

	if (setting == NULL)
		return true;
	if (!SplitGUCList(pstrdup(setting), ',', &trusted))
		return false;
	foreach(cell, trusted)
	{
		if (strcmp(lfirst(cell), plugin) == 0)
			return true;
	}
	return false;
}

/* Raises an error unless a slot with this output plugin could be read. */
void
require_plugin(const char *plugin)
{
	if (!plugin_is_trusted(plugin))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("library \"%s\" may not be used as an output plugin", plugin),
				errhint("Add it to output_plugin_libraries and reload the configuration."));
	if (load_external_function(plugin, "_PG_output_plugin_init", false, NULL) == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("library \"%s\" is not an output plugin", plugin),
				errhint("Name a plugin such as pgoutput or test_decoding."));
}
