/*
 * verify_standby.c
 *	  Showing, on a standby, that the primary has kept the catalog rows of a plan.
 *
 * On a standby, catalog rows are removed by replay, and no local slot can
 * prevent that.  What counts is what the primary's keeper holds.  Each mark
 * names that xmin, the primary's horizon, and the primary flushes the mark
 * before its keeper lets go of anything that the previous horizon covered.  So
 * replay meets a new horizon before it meets the cleanup that this allows.
 *
 * The keeper can also be dropped or invalidated, with no mark to say so.  We
 * therefore search the WAL that follows the newest mark for cleanup past the
 * horizon, and stop trusting a primary that has written no mark for long.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "catalog/catalog.h"
#include "catalog/pg_control.h"

#include "base/compat.h"
#include "base/settings.h"
#include "restart/verify_horizon.h"
#include "restart/verify_standby.h"
#include "wal/wal_reader.h"

/* After this much WAL with no mark, the primary's keeper is not relied on. */
#define SILENT_DISTANCES 16
#define MIN_SILENT_BYTES (UINT64CONST(64) * 1024 * 1024)

/* Does the record remove or freeze catalog rows that "xmin" should have held? */
static bool
breaks_horizon(XLogReaderState *record, TransactionId xmin)
{
	TransactionId horizon;
	RelFileLocator file;
	Oid			relid;

	if (wal_is_xlog(record, XLOG_PARAMETER_CHANGE))
		return ((xl_parameter_change *) XLogRecGetData(record))->wal_level < WAL_LEVEL_LOGICAL;
	if (XLogRecGetRmid(record) != RM_HEAP2_ID)
		return false;
	horizon = cleanup_horizon(record);
	if (!TransactionIdIsNormal(horizon) || TransactionIdPrecedes(horizon, xmin))
		return false;

	(void) XLogRecGetBlockTag(record, 0, &file, NULL, NULL);
	if (OidIsValid(locator_database(file)) && locator_database(file) != MyDatabaseId)
		return false;
	relid = RelidByRelfilenumber(locator_tablespace(file), locator_number(file));
	return OidIsValid(relid) && IsCatalogRelationOid(relid);
}

/*
 * The xmin from which the primary that wrote the newest mark has kept catalog
 * rows, checked against the WAL from there up to "now".  If that is not known,
 * returns InvalidTransactionId and a sentence in *why_not.
 */
TransactionId
verify_standby_horizon_at(XLogRecPtr now, const char **why_not)
{
	XLogReaderState *reader;
	Mark		newest;

	*why_not = NULL;
	if (!marks_newest(&newest))
		*why_not = "No mark has come from the primary.";
	else if (now > newest.lsn + Max(SILENT_DISTANCES * mark_distance_bytes(), MIN_SILENT_BYTES))
		*why_not = psprintf("The primary has written %llu MB of WAL since its last mark.",
							(unsigned long long) (now - newest.lsn) >> 20);
	if (*why_not != NULL)
		return InvalidTransactionId;

	/* A base backup can start after the mark; what it skips leaves no trace. */
	reader = wal_open(lsn_max(newest.lsn, wal_oldest()), now);
	while (*why_not == NULL && wal_next(reader))
	{
		if (breaks_horizon(reader, newest.horizon_xmin))
			*why_not = psprintf("The primary lost its keeper after its last mark, as the WAL at %X/%X shows.",
								LSN_FORMAT_ARGS(reader->ReadRecPtr));
	}
	wal_close(reader);
	return *why_not == NULL ? newest.horizon_xmin : InvalidTransactionId;
}

/* The same, for all the WAL that this server has. */
TransactionId
verify_standby_horizon(const char **why_not)
{
	return verify_standby_horizon_at(wal_now(), why_not);
}

/*
 * Does the primary's horizon cover the plan's catalog rows?  The answer is proof
 * only in recovery, or after it if this server's keeper has held the horizon
 * ever since.
 */
bool
verify_standby_covers(const RestartPlan *plan)
{
	const char *why_not;
	TransactionId horizon = verify_standby_horizon(&why_not);

	return TransactionIdIsValid(horizon) && TransactionIdPrecedesOrEquals(horizon, plan->xmin);
}

/* The same, and are the plan's rewrite mappings here?  May read all WAL since. */
bool
verify_on_standby(const RestartPlan *plan)
{
	return verify_standby_covers(plan) &&
		(verify_files_are_held(plan->restart_lsn) ||
		 verify_mappings_since(plan->restart_lsn) == plan->restart_lsn);
}
