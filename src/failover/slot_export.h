/*
 * slot_export.h
 *	  The document that export_slots() writes and import_slots() reads.
 */
#ifndef SLOTCTL_SLOT_EXPORT_H
#define SLOTCTL_SLOT_EXPORT_H

#include "utils/jsonb.h"

#include "position/slot_move.h"

typedef struct SlotExport
{
	uint64		system_identifier;
	const char *database;
	Oid			database_oid;	/* invalid if the document does not say */
	TimeLineID	timeline;
	List	   *history;		/* TimeLineHistoryEntry, newest first; may be
								 * NIL */
	List	   *slots;			/* of SlotState */
} SlotExport;

extern bool slot_is_exportable(const ReplicationSlot *slot);
extern Jsonb *slot_export_write(const SlotExport *doc);
extern SlotExport slot_export_read(Jsonb *json);

#endif							/* SLOTCTL_SLOT_EXPORT_H */
