/*
 * slot_watch.c
 *	  Noticing that the server has created, dropped or invalidated a slot.
 *
 * The server has no hook for any of these.  So shared memory keeps each entry of
 * the server's slot array as it was last seen, and an observation compares the
 * two and reports the differences as events.  Observations exclude each other,
 * so each difference is reported once, by whoever sees it first.
 *
 * The launcher observes on every tick.  A session also observes before and after
 * a statement that calls one of the server's slot functions, and a walsender
 * after its commands.  That has two uses:
 *
 * - A new slot's first position is on record before its creator hears of the
 *   slot, and so before a consumer can ask for an earlier one.
 * - The event can name a role.  It does so only if all the statements that are
 *   running and could have caused it have the same role.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "storage/shmem.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"

#include "base/compat.h"
#include "history/event_queue.h"
#include "history/slot_watch.h"
#include "slot/slot_access.h"
#include "slot/slot_meta.h"

typedef enum SlotCall
{
	CALL_CREATE,
	CALL_DROP,
	CALL_ADVANCE,
	CALL_KINDS
} SlotCall;

/* The running statements that make one kind of call. */
typedef struct Callers
{
	int			count;
	Oid			role;			/* invalid if they differ */
} Callers;

typedef struct SlotWatch
{
	bool		has_begun;		/* the slots found at first are no news */
	Callers		callers[CALL_KINDS];
	ReplicationSlot seen[FLEXIBLE_ARRAY_MEMBER];	/* in_use only for a
													 * user's complete logical
													 * slot */
} SlotWatch;

/* One such call in a statement of this session. */
typedef struct WatchedCall
{
	MemoryContextCallback callback;
	SlotCall	kind;
	List	   *slots_before;
	uint64		event_before;
} WatchedCall;

static SlotWatch *watch = NULL;
static LWLock *lock;
static int	own_calls[CALL_KINDS];
static object_access_hook_type next_access_hook;

static Size
area_size(void)
{
	return add_size(offsetof(SlotWatch, seen), mul_size(max_replication_slots, sizeof(ReplicationSlot)));
}

static void
attach_area(void *memory, LWLock *area_lock, bool is_new)
{
	watch = memory;
	lock = area_lock;
}

const ShmemArea slot_watch_area = {"pg_slotctl slot watch", area_size, attach_area};

static bool
same_name(const ReplicationSlot *a, const ReplicationSlot *b)
{
	return strcmp(NameStr(a->data.name), NameStr(b->data.name)) == 0;
}

static Oid
role_of_callers(SlotCall kind)
{
	return watch->callers[kind].count > 0 ? watch->callers[kind].role : InvalidOid;
}

static void
report(SlotEventKind kind, const ReplicationSlot *slot, Oid role)
{
	SlotEvent	event = {
		.kind = kind,
		.database = slot->data.database,
		.slot = slot_state_in_memory(slot),
		.role = role,
	};

	if (kind == SLOT_EVENT_CREATED)
		event.to_lsn = slot->data.confirmed_flush;
	else
		event.from_lsn = slot->data.confirmed_flush;
	if (event_queue_covers(slot))
		event_queue_push(event);

	/* What the original of a synchronized slot has offered is not known. */
	if (kind == SLOT_EVENT_CREATED && !slot_is_synced(slot))
		slot_meta_set_offered_from(NameStr(slot->data.name), slot->data.confirmed_flush);
}

/* Reports a slot that has left its entry.  The caller holds the lock. */
static void
observe_drop(ReplicationSlot *seen, const ReplicationSlot *entry)
{
	if (!seen->in_use || (entry->in_use && same_name(seen, entry) &&
						  !XLogRecPtrIsInvalid(entry->data.confirmed_flush)))
		return;

	/* Until the entry is used again, it tells where the slot was in the end. */
	if (same_name(seen, entry) && !XLogRecPtrIsInvalid(entry->data.confirmed_flush))
		seen->data.confirmed_flush = entry->data.confirmed_flush;
	seen->in_use = false;
	report(SLOT_EVENT_DROPPED, seen, role_of_callers(CALL_DROP));
}

/* Reports a new or newly invalidated slot.  The caller holds the lock. */
static void
observe_slot(ReplicationSlot *seen, const ReplicationSlot *entry)
{
	bool		is_invalidated = slot_is_invalidated(entry);

	/*
	 * Otherwise it is not complete yet, or an attempt to revive it is
	 * running.
	 */
	if (!entry->in_use || slot_is_own(entry) || entry->data.persistency == RS_EPHEMERAL ||
		!(slot_is_usable(entry) || (is_invalidated && SlotIsLogical(entry))))
		return;

	/* A slot that has replaced another meanwhile is left for the next time. */
	if (seen->in_use && !same_name(seen, entry))
		return;

	if (watch->has_begun && !seen->in_use)
		report(SLOT_EVENT_CREATED, entry, role_of_callers(CALL_CREATE));
	else if (watch->has_begun && is_invalidated && !slot_is_invalidated(seen))
		report(SLOT_EVENT_INVALIDATED, entry, InvalidOid);
	*seen = *entry;
}

/* Drops come first, since a name can come back in an earlier entry. */
static void
observe_all(void)
{
	ReplicationSlot entry;

	for (int i = 0; i < max_replication_slots; i++)
	{
		slot_read_entry(i, &entry);
		observe_drop(&watch->seen[i], &entry);
	}
	for (int i = 0; i < max_replication_slots; i++)
	{
		slot_read_entry(i, &entry);
		observe_slot(&watch->seen[i], &entry);
	}
	watch->has_begun = true;
}

/* Brings the event queue up to date.  Raises no error and needs no transaction. */
void
slot_watch_observe(void)
{
	if (watch == NULL)
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	observe_all();
	LWLockRelease(lock);
}

/*
 * Makes the acquired slot known without an event, for a caller that has placed
 * it and adds an event of its own.  The slot must still be ephemeral.
 */
void
slot_watch_adopt(void)
{
	int			index = slot_acquired_index();

	if (watch == NULL)
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	observe_all();
	slot_read_entry(index, &watch->seen[index]);
	LWLockRelease(lock);
}

/*
 * For a walsender that has completed the command with this tag, before it tells
 * its client.
 */
void
slot_watch_command_end(const char *tag)
{
	bool		is_drop = strcmp(tag, "DROP_REPLICATION_SLOT") == 0;
	char		name[NAMEDATALEN];

	if (!is_drop && strcmp(tag, "CREATE_REPLICATION_SLOT") != 0)
		return;
	slot_watch_observe();

	if (debug_query_string == NULL ||
		sscanf(debug_query_string, " %*[A-Z_]%*[ \t\r\n\"]%63[A-Za-z0-9_]", name) != 1)
		return;
	for (char *c = name; *c != '\0'; c++)
		*c = (char) pg_ascii_tolower((unsigned char) *c);
	event_queue_sign(is_drop ? SLOT_EVENT_DROPPED : SLOT_EVENT_CREATED, name);
}

/*
 * Accounts for a slot that nobody was reading before or after the statement, but
 * whose position has changed.  Either the statement advanced it, or it dropped
 * the slot and created it again with no observation in between.
 */
static void
observe_jump(const WatchedCall *call, const ReplicationSlot *before)
{
	const char *name = NameStr(before->data.name);
	ReplicationSlot after;

	if (!slot_is_usable(before) || slot_is_own(before) || before->data.database != MyDatabaseId ||
		(before->active_pid != 0 && before->active_pid != MyProcPid) ||
		!slot_read_into(name, &after) || after.data.confirmed_flush <= before->data.confirmed_flush ||
		(after.active_pid != 0 && after.active_pid != MyProcPid))
		return;

	if (call->kind == CALL_ADVANCE)
		slot_meta_set_offered_from(name, after.data.confirmed_flush);
	else if (!event_queue_mentions(name, call->event_before))
	{
		report(SLOT_EVENT_DROPPED, before, event_queue_own_role());
		report(SLOT_EVENT_CREATED, &after, event_queue_own_role());
	}
}

/* Runs when the statement's memory is freed, also after an error. */
static void
end_call(void *arg)
{
	const WatchedCall *call = arg;
	bool		may_jump = call->kind == CALL_ADVANCE || (own_calls[CALL_CREATE] > 0 && own_calls[CALL_DROP] > 0);
	ListCell   *cell;

	if (own_calls[call->kind] == 0)
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	observe_all();
	watch->callers[call->kind].count--;
	own_calls[call->kind]--;
	LWLockRelease(lock);

	/* On a standby, HA tools advance slots to follow the primary's. */
	if (may_jump && !RecoveryInProgress())
	{
		foreach(cell, call->slots_before)
			observe_jump(call, lfirst(cell));
	}
}

static void
end_calls_at_exit(int code, Datum argument)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int kind = 0; kind < CALL_KINDS; kind++)
	{
		watch->callers[kind].count -= own_calls[kind];
		own_calls[kind] = 0;
	}
	LWLockRelease(lock);
}

/*
 * The executor is setting up the call, in the memory context that it frees when
 * the statement ends.
 */
static void
begin_call(SlotCall kind)
{
	static bool exit_is_covered = false;
	WatchedCall *call = palloc(sizeof(WatchedCall));
	Callers    *callers = &watch->callers[kind];
	Oid			role = event_queue_own_role();

	if (!exit_is_covered)
		on_shmem_exit(end_calls_at_exit, (Datum) 0);
	exit_is_covered = true;
	*call = (WatchedCall) {.callback = {.func = end_call, .arg = call}, .kind = kind, .slots_before = slots_read()};

	LWLockAcquire(lock, LW_EXCLUSIVE);
	observe_all();
	callers->role = callers->count == 0 || callers->role == role ? role : InvalidOid;
	callers->count++;
	own_calls[kind]++;
	LWLockRelease(lock);

	call->event_before = event_queue_newest();
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &call->callback);
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_access_hook != NULL)
		next_access_hook(access, catalog, object, column, arg);
	if (access != OAT_FUNCTION_EXECUTE || IsBinaryUpgrade)
		return;

	switch (object)
	{
		case F_PG_CREATE_LOGICAL_REPLICATION_SLOT:
		case F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME:
		case F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL:
		case F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL_NAME:
			begin_call(CALL_CREATE);
			break;
		case F_PG_DROP_REPLICATION_SLOT:
			begin_call(CALL_DROP);
			break;
		case F_PG_REPLICATION_SLOT_ADVANCE:
			begin_call(CALL_ADVANCE);
			break;
		default:
			break;
	}
}

/* For the postmaster, while it preloads the library. */
void
slot_watch_install(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
