/*
 * store.h
 *	  The extension's own relations, written so that logical decoding sees nothing.
 */
#ifndef SLOTCTL_STORE_H
#define SLOTCTL_STORE_H

#include "access/htup.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "base/extension.h"

#define MARKS_RELATION "txn_lsn_time"
#define PUBLISHED_RELATION "carried_slots"
#define DISABLED_RELATION "history_disabled"
#define EVENTS_RELATION "slot_event_log"

extern List *store_names(void);
extern Oid	store_find(const char *name);
extern Relation store_open(const char *name, LOCKMODE mode);
extern Snapshot store_snapshot(Relation relation);
extern List *store_rows(Relation relation);
extern void store_insert(Relation relation, Datum *values, bool *nulls);
extern void store_delete(Relation relation, ItemPointer tid);
extern void store_clear(const char *name);

#endif							/* SLOTCTL_STORE_H */
