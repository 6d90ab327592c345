/*
 * standbys.c
 *	  How far the standbys in standby_slot_names have flushed.
 *
 * A physical slot's restart_lsn is what its standby last reported as flushed.
 * A name with no such slot counts as a standby that has flushed nothing.
 */
#include "postgres.h"

#include "utils/varlena.h"

#include "compat.h"
#include "settings.h"
#include "slot_array.h"
#include "standbys.h"

bool
standbys_check_names(char **value, void **extra, GucSource source)
{
	List	   *names;
	ListCell   *cell;

	if (!SplitIdentifierString(pstrdup(*value), ',', &names))
	{
		GUC_check_errdetail("The value is not a list of names separated by commas.");
		return false;
	}
	foreach(cell, names)
	{
		const char *name = lfirst(cell);

		if (!slot_name_is_valid(name))
		{
			GUC_check_errdetail("\"%s\" cannot be the name of a slot.", name);
			return false;
		}
	}
	return true;
}

static XLogRecPtr
flushed_by(const char *name)
{
	ReplicationSlot *slot = slot_copy(name);
	XLogRecPtr	lsn = InvalidXLogRecPtr;

	if (slot == NULL)
		return lsn;
	if (SlotIsPhysical(slot) && !slot_is_invalidated(slot))
		lsn = slot->data.restart_lsn;
	pfree(slot);
	return lsn;
}

static int
latest_first(const void *a, const void *b)
{
	XLogRecPtr	left = *(const XLogRecPtr *) a;
	XLogRecPtr	right = *(const XLogRecPtr *) b;

	return (left < right) - (left > right);
}

/*
 * The LSN that enough of them have flushed; PG_UINT64_MAX if nothing is to be
 * held back.  On a standby the setting is for after its promotion.
 */
XLogRecPtr
standbys_flushed(void)
{
	XLogRecPtr	result = PG_UINT64_MAX;
	int			needed = slotctl_standby_slots_min_confirmed;
	XLogRecPtr *flushed;
	char	   *setting;
	List	   *listed;
	int			count = 0;
	ListCell   *cell;

	if (slotctl_standby_slot_names[0] == '\0' || needed == 0 || RecoveryInProgress())
		return result;

	setting = pstrdup(slotctl_standby_slot_names);
	(void) SplitIdentifierString(setting, ',', &listed);
	flushed = palloc(list_length(listed) * sizeof(XLogRecPtr));
	foreach(cell, listed)
	{
		bool		repeated = false;

		for (int i = 0; i < foreach_current_index(cell); i++)
			repeated |= strcmp(list_nth(listed, i), lfirst(cell)) == 0;
		if (!repeated)
			flushed[count++] = flushed_by(lfirst(cell));
	}

	qsort(flushed, count, sizeof(XLogRecPtr), latest_first);
	if (count > 0)
		result = flushed[(needed < 0 ? count : Min(needed, count)) - 1];
	pfree(flushed);
	list_free(listed);
	pfree(setting);
	return result;
}

void
standbys_report_wait(int level, XLogRecPtr lsn)
{
	ereport(level,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("holding back changes until standbys have flushed %X/%X", LSN_FORMAT_ARGS(lsn)),
			errdetail("slotctl.standby_slot_names is \"%s\".", slotctl_standby_slot_names),
			errhint("Check those physical slots in pg_replication_slots, or change the setting."));
}
