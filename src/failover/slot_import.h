/*
 * slot_import.h
 *	  Creating or advancing the slots of an exported document.
 */
#ifndef SLOTCTL_SLOT_IMPORT_H
#define SLOTCTL_SLOT_IMPORT_H

#include "failover/slot_export.h"

typedef enum ImportAction
{
	IMPORT_CREATED,
	IMPORT_ADVANCED,
	IMPORT_KEPT,
	IMPORT_REFUSED
} ImportAction;

/* What became of one slot of the document. */
typedef struct ImportOutcome
{
	SlotState	state;			/* where it stands, or would have stood */
	ImportAction action;
	const char *detail;			/* why it was refused, a remark, or NULL */
} ImportOutcome;

extern void slot_import_check_origin(const SlotExport *doc);
extern List *slot_import_all(const SlotExport *doc, bool rewind);

#endif							/* SLOTCTL_SLOT_IMPORT_H */
