/*
 * checks.c
 *	  Checks of the caller's rights and arguments.
 *
 * The checks are made here and not with GRANT, because REPLICATION is an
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

static bool
may_use_slots(void)
{
	return superuser() || has_rolreplication(GetUserId());
}

/* For whatever makes, moves or reads a slot, or shows row data. */
void
require_replication(void)
{
	if (!may_use_slots())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to use replication slots"),
				errdetail("This needs a superuser or a role with the REPLICATION attribute."),
				errhint("A superuser can run ALTER ROLE ... REPLICATION."));
}

/* For the views and the time functions. */
void
require_monitor(void)
{
	if (!may_use_slots() && !has_privs_of_role(GetUserId(), ROLE_PG_MONITOR))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to inspect history and slots"),
				errdetail("This needs the privileges of pg_monitor or the REPLICATION attribute."),
				errhint("A superuser can run GRANT pg_monitor TO ..."));
}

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
