/*
 * audit.c
 *	  The server log's record of the calls that change something.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/json.h"

#include "base/audit.h"

/*
 * Writes one line to the server log, such as
 *
 *		pg_slotctl: role "alice" in database "shop" moved slot "cdc" from ...
 *
 * The arguments give the part from the verb on, and must hold no row data.
 * The statement is left out, since it may.  Needs a transaction.
 */
void
audit_log(const char *format,...)
{
	char		action[1024];
	StringInfoData who;
	va_list		arguments;

	va_start(arguments, format);
	vsnprintf(action, sizeof(action), format, arguments);
	va_end(arguments);

	/* A name may hold quotes and line breaks. */
	initStringInfo(&who);
	appendStringInfoString(&who, "role ");
	escape_json(&who, GetUserNameFromId(GetUserId(), false));
	appendStringInfoString(&who, " in database ");
	escape_json(&who, get_database_name(MyDatabaseId));

	ereport(LOG_SERVER_ONLY,
			errmsg("pg_slotctl: %s %s", who.data, action),
			errhidestmt(true),
			errhidecontext(true));
	pfree(who.data);
}
