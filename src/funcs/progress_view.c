/*
 * progress_view.c
 *	  The function behind the progress view.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "base/checks.h"
#include "base/compat.h"
#include "base/progress.h"

PG_FUNCTION_INFO_V1(slotctl_progress_status);

/* A row for each scan, range and undo that is running in the cluster. */
Datum
slotctl_progress_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell   *cell;

	require_monitor();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, progress_rows())
	{
		const ProgressRow *row = lfirst(cell);
		Datum		values[] = {
			Int32GetDatum(row->pid), CStringGetTextDatum(row->phase), LSNGetDatum(row->start_lsn),
			LSNGetDatum(row->current_lsn), LSNGetDatum(row->end_lsn)
		};
		bool		nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
