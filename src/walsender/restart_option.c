/*
 * restart_option.c
 *	  The plugin options restart-lsn and restart-time.
 *
 * They travel among a plugin's own options, in START_REPLICATION and in the SQL
 * functions that read a slot, and are taken out before the plugin sees them.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "position/timemap.h"
#include "walsender/restart_option.h"

#define RESTART_LSN "restart-lsn"
#define RESTART_TIME "restart-time"
#define OPTION_HINT "Give either an LSN as restart-lsn or a time as restart-time."

/* Is an option of this name ours, and not the plugin's? */
bool
restart_option_is_named(const char *name)
{
	return strcmp(name, RESTART_LSN) == 0 || strcmp(name, RESTART_TIME) == 0;
}

/*
 * Parses one of our options into *option.  Raises an error if the value is NULL
 * or malformed, or if *option has been set before.
 */
void
restart_option_set(RestartOption *option, const char *name, const char *value)
{
	if (option->is_given)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("more than one place to restart at is given"),
				errhint(OPTION_HINT));
	if (value == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" requires a value", name),
				errhint(OPTION_HINT));

	*option = (RestartOption) {.is_given = true, .position = position_parse(value)};
	if (option->position.is_time != (strcmp(name, RESTART_TIME) == 0))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", name, value),
				errhint(OPTION_HINT));
}

/* Does it name a time too old for its position to be found?  Needs a transaction. */
bool
restart_option_time_is_lost(const RestartOption *option)
{
	return option->position.is_time && option->position.time <= GetCurrentTimestamp() &&
		XLogRecPtrIsInvalid(time_lower_bound(option->position.time));
}
