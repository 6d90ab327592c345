/*
 * slot_meta.h
 *	  What this server knows about a slot beyond the slot's own state.
 */
#ifndef SLOTCTL_SLOT_META_H
#define SLOTCTL_SLOT_META_H

#include "access/xlogdefs.h"

typedef enum SlotRole
{
	SLOT_UNKNOWN = 0,			/* no metadata: not ours to change */
	SLOT_ORIGINAL = 'o',		/* on a primary: created or checked here */
	SLOT_SYNCED = 'c',			/* on a standby: follows the primary's */
	SLOT_IMPORTED = 'i'			/* on a standby: made by import_slots() */
} SlotRole;

typedef struct SlotMeta
{
	SlotRole	role;
	TimeLineID	timeline;		/* where its consumer is last known to have
								 * read */
	bool		diverged;		/* has the consumer asked for more than we
								 * have? */
} SlotMeta;

extern SlotMeta slot_meta_read(const char *slot_name);
extern void slot_meta_write(const char *slot_name, SlotMeta meta);

extern XLogRecPtr slot_meta_as_of(const char *slot_name);
extern void slot_meta_set_as_of(const char *slot_name, XLogRecPtr lsn);

extern XLogRecPtr slot_meta_offered_from(const char *slot_name);
extern void slot_meta_set_offered_from(const char *slot_name, XLogRecPtr position);

extern XLogRecPtr slot_meta_placed_at(const char *slot_name);
extern void slot_meta_set_placed_at(const char *slot_name, XLogRecPtr position);

#endif							/* SLOTCTL_SLOT_META_H */
