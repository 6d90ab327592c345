/*
 * compat.h
 *	  Every difference between the supported servers.  Callers are written for the newest.
 */
#ifndef SLOTCTL_COMPAT_H
#define SLOTCTL_COMPAT_H

#if PG_VERSION_NUM < 140000 || PG_VERSION_NUM >= 190000
#error "pg_slotctl supports PostgreSQL 14 to 18"
#endif

#include "access/genam.h"
#include "access/heapam_xlog.h"
#include "access/hio.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/pg_index.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/pathnode.h"
#include "parser/parse_relation.h"
#include "replication/output_plugin.h"
#include "replication/reorderbuffer.h"
#include "replication/slot.h"
#include "replication/snapbuild.h"
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "storage/shm_mq.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#if PG_VERSION_NUM >= 150000
#include "access/xlogrecovery.h"
#include "catalog/pg_publication_namespace.h"
#else
#include "catalog/indexing.h"
#endif

#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#include "varatt.h"
#else
#include "utils/relfilenodemap.h"
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* Can the server decode in recovery, and invalidate a slot that replay harms? */
#define SERVER_DECODES_IN_RECOVERY (PG_VERSION_NUM >= 160000)

/* Do slots have the failover flag, for the server's own synchronization? */
#define SERVER_SYNCS_SLOTS (PG_VERSION_NUM >= 170000)

/*
 * Minor releases.  The library may run on another one than it was built for,
 * so these are tested at run time.
 */

static inline int
server_minor(void)
{
	return (int) (strtol(GetConfigOption("server_version_num", false, false), NULL, 10) % 10000);
}

/* Does the running server have a change that came in these minor releases? */
static inline bool
server_has_minor(int of_14, int of_15, int of_16, int of_17, int of_18)
{
	const int	minors[] = {of_14, of_15, of_16, of_17, of_18};

	return server_minor() >= minors[PG_MAJORVERSION_NUM - 14];
}

/*
 * Does a checkpoint choose the WAL that it keeps for slots before it writes
 * any page?  Otherwise it chooses just before it removes the rest.
 */
static inline bool
checkpoint_chooses_wal_early(void)
{
	return server_has_minor(19, 14, 10, 6, INT_MAX);
}

/*
 * The oldest minor release of each major on which we can be exact.  After a
 * crash, 14.0 can overwrite WAL that has already been archived or streamed.
 */
#ifndef OLDEST_MINOR
#define OLDEST_MINOR (PG_MAJORVERSION_NUM == 14 ? 1 : 0)
#endif

/*
 * A reader that starts from a snapshot file does not see the DDL that running
 * transactions did before that point.  Does the server's snapshot builder make
 * up for that in top-level transactions?  And in subtransactions?
 */
#define server_recalls_running_ddl() server_has_minor(5, 0, 0, 0, 0)
#define server_recalls_running_subxact_ddl() server_has_minor(11, 6, 0, 0, 0)

/*
 * From November 2026 on, the headers call two functions that earlier minor
 * releases lack, so a library built with them would keep those from starting.
 * heap_getattr() calls the first only for tuples that a newer server has made.
 */
#ifdef HEAP_IS_DATUM
#pragma weak heap_datum_check
#pragma weak DatumGetHeapTupleHeader
#define DatumGetHeapTupleHeader(datum) \
	(DatumGetHeapTupleHeader != NULL ? \
	 DatumGetHeapTupleHeader(datum) : (HeapTupleHeader) PG_DETOAST_DATUM(datum))
#endif

/* Was a DROP DATABASE interrupted?  The server's own test came in 14.9 and 15.4. */
#define database_is_half_dropped(form) ((form)->datconnlimit == -2)

/*
 * Modules, shared memory and queues
 */
#if PG_VERSION_NUM < 150000
#define MarkGUCPrefixReserved(prefix) EmitWarningsOnPlaceholders(prefix)
#define shm_mq_send(queue, size, data, nowait, flush) \
	shm_mq_send(queue, size, data, nowait)
#endif

/*
 * The Makefile hides every symbol that is not marked for export.  Before 16,
 * the server's headers mark none, so a file with an entry point must include
 * this one.
 */
#if PG_VERSION_NUM < 160000
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))

#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(function) \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##function(void); \
	const Pg_finfo_record *pg_finfo_##function(void) \
	{ \
		static const Pg_finfo_record version_1 = {.api_version = 1}; \
		return &version_1; \
	} \
	extern PGDLLEXPORT Datum function(PG_FUNCTION_ARGS)

extern PGDLLEXPORT void _PG_init(void);
extern PGDLLEXPORT void _PG_output_plugin_init(struct OutputPluginCallbacks *callbacks);
#endif

#if PG_VERSION_NUM < 170000
#define TransamVariables ShmemVariableCache
#endif

/* Before 17, all extensions share one wait event. */
#if PG_VERSION_NUM < 170000
#define WaitEventExtensionNew(name) ((void) (name), PG_WAIT_EXTENSION)
#endif

/*
 * Has "request" called when shared memory may be asked for.  *previous gets
 * the hook that it must call in turn.
 */
static inline void
on_shmem_request(void (*request) (void), void (**previous) (void))
{
#if PG_VERSION_NUM >= 150000
	*previous = shmem_request_hook;
	shmem_request_hook = request;
#else
	*previous = NULL;
	request();
#endif
}

/* 14 lacks this function, and 15.0 has it under another name. */
#if PG_VERSION_NUM < 160000
#define InitMaterializedSRF(fcinfo, flags) init_materialized_srf(fcinfo, flags)

static inline void
init_materialized_srf(FunctionCallInfo fcinfo, bits32 flags)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	Assert(flags == 0);
	if (result == NULL || !IsA(result, ReturnSetInfo) ||
		(result->allowedModes & SFRM_Materialize) == 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot return a set of rows in this context"));

	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	if (get_call_result_type(fcinfo, NULL, &result->setDesc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "function does not return rows");
	result->setResult =
		tuplestore_begin_heap((result->allowedModes & SFRM_Materialize_Random) != 0,
							  false, work_mem);
	result->returnMode = SFRM_Materialize;
	MemoryContextSwitchTo(caller);
}
#endif

/*
 * Relations and their files
 */
#if PG_VERSION_NUM >= 160000
#define locator_tablespace(locator) ((locator).spcOid)
#define locator_database(locator) ((locator).dbOid)
#define locator_number(locator) ((locator).relNumber)
#define change_locator(change) ((change)->data.tp.rlocator)
#define new_cid_locator(record) ((record)->target_locator)
#else
typedef RelFileNode RelFileLocator;

#define locator_tablespace(locator) ((locator).spcNode)
#define locator_database(locator) ((locator).dbNode)
#define locator_number(locator) ((locator).relNode)
#define change_locator(change) ((change)->data.tp.relnode)
#define new_cid_locator(record) ((record)->target_node)
#define RelidByRelfilenumber(tablespace, number) RelidByRelfilenode(tablespace, number)
#define RelationGetBufferForTuple(rel, size, other, options, bulk, map, other_map, pages) \
	RelationGetBufferForTuple(rel, size, other, options, bulk, map, other_map)
#endif

#if PG_VERSION_NUM >= 170000
typedef HeapTupleData ChangeTuple;

#define change_tuple_contents(change_tuple) (change_tuple)
#define change_old_tuple(change) ((change)->data.tp.oldtuple)
#define change_new_tuple(change) ((change)->data.tp.newtuple)
#else
typedef ReorderBufferTupleBuf ChangeTuple;

#define change_tuple_contents(change_tuple) (&(change_tuple)->tuple)
#define change_old_tuple(change) \
	((change)->data.tp.oldtuple ? &(change)->data.tp.oldtuple->tuple : NULL)
#define change_new_tuple(change) \
	((change)->data.tp.newtuple ? &(change)->data.tp.newtuple->tuple : NULL)
#endif

/*
 * Catalogs, snapshots and the planner
 */
#if PG_VERSION_NUM < 150000
#define index_nulls_not_distinct(index) false
#else
#define index_nulls_not_distinct(index) ((index)->indnullsnotdistinct)
#endif

/* From 18 on, attnotnull is also set by a constraint that is not validated. */
#if PG_VERSION_NUM >= 180000
#define column_has_no_nulls(descriptor, i) \
	(TupleDescCompactAttr(descriptor, i)->attnullability == ATTNULLABLE_VALID)
#else
#define column_has_no_nulls(descriptor, i) (TupleDescAttr(descriptor, i)->attnotnull)
#endif

/* Before 17 there is no MAINTAIN privilege, and only the owner may refresh. */
#if PG_VERSION_NUM < 170000
#define RangeVarCallbackMaintainsTable RangeVarCallbackOwnsTable
#endif

#if PG_VERSION_NUM < 160000
#define SnapBuildGetOrBuildSnapshot(builder) \
	SnapBuildGetOrBuildSnapshot(builder, InvalidTransactionId)
#endif

#if PG_VERSION_NUM < 170000
#define create_foreignscan_path(root, rel, target, rows, disabled, startup, total, keys, outer, path, clauses, private) \
	create_foreignscan_path(root, rel, target, rows, startup, total, keys, outer, path, private)
#elif PG_VERSION_NUM < 180000
#define create_foreignscan_path(root, rel, target, rows, disabled, startup, total, keys, outer, path, clauses, private) \
	create_foreignscan_path(root, rel, target, rows, startup, total, keys, outer, path, clauses, private)
#endif

/*
 * The executor
 */
#if PG_VERSION_NUM < 160000
#define ExecInsertIndexTuples(target, slot, estate, update, no_error, conflict, arbiters, summarizing) \
	ExecInsertIndexTuples(target, slot, estate, update, no_error, conflict, arbiters)
#define schema_aclcheck(schema, role, mode) pg_namespace_aclcheck(schema, role, mode)
#else
#define schema_aclcheck(schema, role, mode) object_aclcheck(NamespaceRelationId, schema, role, mode)
#endif

#if PG_VERSION_NUM < 180000
#define index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys) \
	index_beginscan(heap, index, snapshot, nkeys, norderbys)
#endif

/*
 * Gives an executor state a range table of just this relation, which is locked.
 * "updated" is as a range table entry has it.
 */
static inline void
executor_set_target(EState *estate, Relation relation, Bitmapset *updated)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
#if PG_VERSION_NUM >= 160000
	List	   *permissions = NIL;
#endif

	entry->rtekind = RTE_RELATION;
	entry->relid = RelationGetRelid(relation);
	entry->relkind = relation->rd_rel->relkind;
	entry->rellockmode = AccessShareLock;
#if PG_VERSION_NUM >= 180000
	addRTEPermissionInfo(&permissions, entry)->updatedCols = updated;
	ExecInitRangeTable(estate, list_make1(entry), permissions, bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
	addRTEPermissionInfo(&permissions, entry)->updatedCols = updated;
	ExecInitRangeTable(estate, list_make1(entry), permissions);
#else
	entry->updatedCols = entry->extraUpdatedCols = updated;
	ExecInitRangeTable(estate, list_make1(entry));
#endif
}

/* The catalog of publications' schemas; InvalidOid where there is none. */
#if PG_VERSION_NUM >= 150000
#define PUBLICATION_SCHEMAS PublicationNamespaceRelationId
#else
#define PUBLICATION_SCHEMAS InvalidOid
#endif

/* The schema in a row of that catalog, if the row is this publication's. */
static inline Oid
published_schema(HeapTuple row, Oid publication)
{
#if PG_VERSION_NUM >= 150000
	Form_pg_publication_namespace member = (Form_pg_publication_namespace) GETSTRUCT(row);

	if (member->pnpubid == publication)
		return member->pnnspid;
#endif
	return InvalidOid;
}

/*
 * WAL
 */

#if PG_VERSION_NUM < 150000
#define XLogRecMaxBlockId(record) ((record)->max_block_id)
#define GetVirtualXIDsDelayingChkpt(count, type) GetVirtualXIDsDelayingChkpt(count)
#define HaveVirtualXIDsDelayingChkpt(vxids, count, type) HaveVirtualXIDsDelayingChkpt(vxids, count)

/* Only a standby that decodes calls this. */
#define GetCurrentReplayRecPtr(timeline) GetXLogReplayRecPtr(timeline)
#endif

/* The flushed end of WAL and its timeline.  Not for use in recovery. */
static inline XLogRecPtr
flushed_wal_end(TimeLineID *timeline)
{
#if PG_VERSION_NUM >= 150000
	return GetFlushRecPtr(timeline);
#else
	*timeline = ThisTimeLineID;
	return GetFlushRecPtr();
#endif
}

/*
 * For a record of RM_HEAP2_ID that removes or freezes rows, the newest
 * transaction whose work it can have erased; otherwise InvalidTransactionId.
 */
static inline TransactionId
cleanup_horizon(XLogReaderState *record)
{
	uint8		kind = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const char *data = XLogRecGetData(record);
	TransactionId horizon = InvalidTransactionId;

#if PG_VERSION_NUM >= 170000
	if ((kind == XLOG_HEAP2_PRUNE_ON_ACCESS ||
		 kind == XLOG_HEAP2_PRUNE_VACUUM_SCAN ||
		 kind == XLOG_HEAP2_PRUNE_VACUUM_CLEANUP) &&
		(((const xl_heap_prune *) data)->flags & XLHP_HAS_CONFLICT_HORIZON))
		memcpy(&horizon, data + SizeOfHeapPrune, sizeof(horizon));
#else
	/* Both records open with the transaction. */
	if (kind == XLOG_HEAP2_PRUNE || kind == XLOG_HEAP2_FREEZE_PAGE)
		memcpy(&horizon, data, sizeof(horizon));
#endif
#if PG_VERSION_NUM < 160000
	/* This one names the oldest transaction that was left alone. */
	if (kind == XLOG_HEAP2_FREEZE_PAGE)
		TransactionIdRetreat(horizon);
#endif
	return horizon;
}

/*
 * Replication slots
 */
#if PG_VERSION_NUM < 170000
#define ReplicationSlotCreate(name, logical, persistency, two_phase, failover, synced) \
	ReplicationSlotCreate(name, logical, persistency, two_phase)
#define CheckPointReplicationSlots(is_shutdown) CheckPointReplicationSlots()
#endif

#if PG_VERSION_NUM < 170000
#define AllocateSnapshotBuilder(reorder, xmin, start, full_snapshot, in_creation, two_phase_at) \
	AllocateSnapshotBuilder(reorder, xmin, start, full_snapshot, two_phase_at)
#endif

/* Will the server make the slot two-phase, now that its plugin has started? */
#if PG_VERSION_NUM >= 150000
#define plugin_asks_for_two_phase(context) ((context)->twophase && (context)->twophase_opt_given)
#else
#define plugin_asks_for_two_phase(context) false
#endif

#if PG_VERSION_NUM < 180000
#define ReplicationSlotAcquire(name, nowait, error_if_invalid) \
	ReplicationSlotAcquire(name, nowait)
#endif

#if PG_VERSION_NUM >= 150000
#define slot_two_phase_at(slot) ((slot)->data.two_phase_at)
#else
#define slot_two_phase_at(slot) ((slot)->data.initial_consistent_point)
#endif

#if SERVER_SYNCS_SLOTS
#define slot_has_failover(slot) ((slot)->data.failover)
#define slot_set_failover(slot, value) ((slot)->data.failover = (value))
#define slot_is_synced(slot) ((slot)->data.synced != 0)
#else
#define slot_has_failover(slot) false
#define slot_set_failover(slot, value) ((void) (value))
#define slot_is_synced(slot) false
#endif

/* Would slot_wait_for_server_standbys() return at once? */
#if SERVER_SYNCS_SLOTS
#define slot_server_standbys_have(lsn) \
	(!MyReplicationSlot->data.failover || StandbySlotsHaveCaughtup(lsn, DEBUG1))
#else
#define slot_server_standbys_have(lsn) true
#endif

/*
 * If the acquired slot has the failover flag, waits as the server's own readers
 * do until the slots in synchronized_standby_slots have confirmed the LSN.
 */
static inline void
slot_wait_for_server_standbys(XLogRecPtr lsn)
{
#if SERVER_SYNCS_SLOTS
	WaitForStandbyConfirmation(lsn);
#endif
}

static inline bool
slot_is_invalidated(const ReplicationSlot *slot)
{
#if PG_VERSION_NUM >= 160000
	return slot->data.invalidated != RS_INVAL_NONE;
#else
	return XLogRecPtrIsInvalid(slot->data.restart_lsn) &&
		!XLogRecPtrIsInvalid(slot->data.invalidated_at);
#endif
}

/* Has the server invalidated it at max_slot_wal_keep_size? */
static inline bool
slot_has_lost_wal(const ReplicationSlot *slot)
{
#if PG_VERSION_NUM >= 160000
	return slot->data.invalidated == RS_INVAL_WAL_REMOVED;
#else
	/* The server has no other cause, and unlike us it leaves the xmin. */
	return slot_is_invalidated(slot) && TransactionIdIsValid(slot->data.catalog_xmin);
#endif
}

/* The caller holds the slot's mutex, and clears its restart_lsn. */
static inline void
slot_set_invalidated(ReplicationSlot *slot, bool invalidated)
{
#if PG_VERSION_NUM >= 160000
	slot->data.invalidated = invalidated ? RS_INVAL_HORIZON : RS_INVAL_NONE;
#else
	slot->data.invalidated_at = invalidated ? slot->data.restart_lsn : InvalidXLogRecPtr;
#endif
}

#endif							/* SLOTCTL_COMPAT_H */
