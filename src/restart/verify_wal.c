/*
 * verify_wal.c
 *	  Showing from the WAL alone that decoding needs no catalog row that may be gone.
 *
 * When no slot has held the catalogs, a row that was replaced may have been
 * removed, and a row that was added may have been frozen, which makes it visible
 * too early.  Whether that has happened cannot be found out: an index scan kills
 * entries without writing WAL, and a trial decode can succeed and be wrong.
 *
 * What can be found out is whether it would matter.  A write decodes exactly if
 * no catalog row that is read for it has changed since the write, because then
 * today's rows are those of its time.  catalog_inval.c tells what has changed
 * and when, and catalog_deps.c what is read for a relation.  The default is to
 * refuse: a change for which catalog_rules.c has no rule concerns every
 * transaction, also one that wrote to no user's table.
 *
 * The first pass over the WAL collects the catalog changes and what was written
 * to.  Only if something that was written to has changed, a second pass finds the
 * transactions concerned.  DDL that is still running at the end is no concern,
 * since the caller has reserved the catalog rows that it replaces.
 *
 * A transaction that writes after its own DDL finds its catalog rows by their
 * place in the file, so a later rewrite of a catalog must leave mappings for it.
 * On a primary the slot sees to that.  A slot on a standby cannot, and is refused.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "storage/procarray.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/hash_table.h"
#include "history/row_versions.h"
#include "restart/catalog_deps.h"
#include "restart/catalog_rules.h"
#include "restart/level_check.h"
#include "restart/verify_wal.h"
#include "restart/write_target.h"
#include "wal/wal_reader.h"

/* A transaction's first write to a target. */
typedef struct Write
{
	const WriteTarget *target;
	XLogRecPtr	lsn;
} Write;

typedef struct Writer
{
	TransactionId xid;			/* hash key; may be a subtransaction */
	List	   *writes;
} Writer;

typedef struct Proof
{
	XLogRecPtr	position;		/* commits in [position, to) are judged */
	XLogRecPtr	to;
	const ProofScope *scope;
	bool		lacks_mappings; /* is it for a slot on a standby? */

	LevelCheck	level;
	CatalogInvalLog *log;
	HTAB	   *targets;		/* of WriteTarget */
	HTAB	   *writers;		/* those that have not ended */
	ProvenSet  *proven;			/* NULL if all tables are to be proven */

	const RelationDdl *unproven_ddl;	/* the last that the range would use */

	/* Transactions whose changes may be numbered wrongly, if any can be. */
	HTAB	   *ddl_xids;
	XLogRecPtr	misnumbered_at;

	/* The last write that cannot be decoded, and its transaction's end. */
	Write		refused;
	const CatalogDep *refused_for;	/* NULL if its target is gone */
	bool		refused_for_own_ddl;
	XLogRecPtr	refused_until;
} Proof;

/* A TargetVisitor for the first pass. */
static void
collect_target(TargetKey key, XLogReaderState *record, void *arg)
{
	bool		found;
	WriteTarget *target = hash_search(((Proof *) arg)->targets, &key, HASH_ENTER, &found);

	if (!found)
		*target = (WriteTarget) {.key = key, .first_lsn = record->ReadRecPtr};
	write_target_see_record(target, record);
}

/* The first pass, or a part of it. */
static void
collect(Proof *proof, XLogRecPtr from, XLogRecPtr to)
{
	XLogReaderState *reader = wal_open(from, to);

	wal_skim(reader, SKIM_INDEXES);
	wal_report_progress(reader, "looking for catalog changes");
	while (wal_next(reader))
	{
		level_check_add(&proof->level, reader);
		catalog_inval_add(proof->log, reader);
		if (reader->ReadRecPtr < proof->to)
			write_targets_visit(reader, collect_target, proof);
	}
	wal_close(reader);
}

static void
look_up_targets(Proof *proof)
{
	bool		for_plugin = proof->scope == NULL;
	HASH_SEQ_STATUS scan;
	WriteTarget *target;

	hash_seq_init(&scan, proof->targets);
	while ((target = hash_seq_search(&scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		write_target_look_up(target);
		if (OidIsValid(target->relid))
			target->deps = catalog_deps_of_relation(target->relid, for_plugin);
		else if (target->key.kind == TARGET_ORIGIN && for_plugin)
			target->deps = catalog_deps_of_origin(target->key.number);
	}
}

/* Leaves out the files that are not those of the proven set, nor of catalogs. */
static void
leave_out_other_files(Proof *proof)
{
	bool		owns_gone_files = proven_set_has_old_files(proof->proven, proof->log, proof->position);
	HASH_SEQ_STATUS scan;
	WriteTarget *target;

	hash_seq_init(&scan, proof->targets);
	while ((target = hash_seq_search(&scan)) != NULL)
	{
		target->is_left_out = target->key.kind == TARGET_FILE &&
			(target->is_gone ? !owns_gone_files :
			 !IsCatalogRelationOid(target->relid) && !proven_set_has_table(proof->proven, target->relid));
		if (target->is_left_out)
			proven_set_leave_out(proof->proven, target->key.tablespace, target->key.number,
								 target->relkind == RELKIND_TOASTVALUE ? FILE_UNPROVEN_OTHER : FILE_UNPROVEN_TABLE);
	}
}

static bool
is_suspect(const WriteTarget *target)
{
	return !target->is_left_out && (target->is_gone || target->deps != NIL);
}

/*
 * Keeps only the dependencies that have changed since their target's first write.
 * Returns true if the second pass has anything to look for.
 */
static bool
find_suspects(Proof *proof)
{
	bool		any = proof->ddl_xids != NULL && hash_get_num_entries(proof->ddl_xids) > 0;
	HASH_SEQ_STATUS scan;
	WriteTarget *target;

	hash_seq_init(&scan, proof->targets);
	while ((target = hash_seq_search(&scan)) != NULL)
	{
		List	   *changed = NIL;
		ListCell   *cell;

		foreach(cell, target->deps)
		{
			if (catalog_inval_since(proof->log, ((CatalogDep *) lfirst(cell))->key, target->first_lsn))
				changed = lappend(changed, lfirst(cell));
		}
		target->deps = changed;
		any |= is_suspect(target) || (proof->ddl_xids != NULL && target->is_left_out && target->relkind == 0);
	}
	return any;
}

/* A TargetVisitor for the second pass. */
static void
remember_write(TargetKey key, XLogReaderState *record, void *arg)
{
	Proof	   *proof = arg;
	const WriteTarget *target = hash_search(proof->targets, &key, HASH_FIND, NULL);
	TransactionId xid = XLogRecGetXid(record);
	Writer	   *writer;
	Write	   *write;
	ListCell   *cell;
	bool		found;

	if (target == NULL || (!is_suspect(target) && proof->ddl_xids == NULL) ||
		(key.kind == TARGET_TRUNCATED && !proven_set_has_truncate(proof->proven, record)))
		return;

	writer = hash_search(proof->writers, &xid, HASH_ENTER, &found);
	if (!found)
		writer->writes = NIL;
	foreach(cell, writer->writes)
	{
		if (((Write *) lfirst(cell))->target == target)
			return;
	}
	write = palloc(sizeof(Write));
	*write = (Write) {target, record->ReadRecPtr};
	writer->writes = lappend(writer->writes, write);
}

/*
 * Returns the first dependency that keeps a write from being decoded, or NULL.
 * A transaction sees its own change at once, and another's from its commit.
 */
static const CatalogDep *
find_changed_dep(Proof *proof, const Write *write, TransactionId top, bool *by_own_ddl)
{
	const CatalogDep *own = NULL;
	ListCell   *cell;

	*by_own_ddl = false;
	foreach(cell, write->target->deps)
	{
		const CatalogDep *dep = lfirst(cell);
		const CatalogChange *change = catalog_inval_find(proof->log, dep->key);

		if (write->lsn < (change->xid == top ? Max(change->lsn, change->earlier_commit_lsn) : change->commit_lsn))
			return dep;
		if (change->xid == top && proof->lacks_mappings)
			own = dep;
	}
	*by_own_ddl = own != NULL;
	return own;
}

/*
 * Judges the writes of a transaction that ends at "until".  One that is still
 * running has no "top", and may write to a file that we cannot see yet.
 */
static void
judge_writes(Proof *proof, List *writes, TransactionId top, XLogRecPtr until)
{
	ListCell   *cell;

	foreach(cell, writes)
	{
		const Write *write = lfirst(cell);
		bool		by_own_ddl;
		const CatalogDep *dep = find_changed_dep(proof, write, top, &by_own_ddl);

		if (is_suspect(write->target) && (dep != NULL || (write->target->is_gone && TransactionIdIsValid(top))))
		{
			proof->refused = *write;
			proof->refused_for = dep;
			proof->refused_for_own_ddl = by_own_ddl;
			proof->refused_until = until;
			return;
		}
	}
}

/*
 * A transaction's changes are numbered together with its DDL, and with its
 * changes to other tables.  Those are miscounted if DDL cannot be told, or if
 * a file that is gone may have been a TOAST table.
 */
static void
judge_numbers(Proof *proof, List *writes, TransactionId top, XLogRecPtr commit_lsn)
{
	bool		may_miscount = hash_search(proof->ddl_xids, &top, HASH_FIND, NULL) != NULL;
	bool		has_output = false;
	ListCell   *cell;

	foreach(cell, writes)
	{
		const WriteTarget *target = ((Write *) lfirst(cell))->target;

		may_miscount |= target->is_left_out && target->relkind == 0;
		has_output |= !target->is_left_out && target->relid >= FirstNormalObjectId;
	}
	if (may_miscount && has_output)
		proof->misnumbered_at = commit_lsn;
}

/* Forgets a transaction or subtransaction, and appends its writes to the list. */
static List *
take_writes(Proof *proof, TransactionId xid, List *writes)
{
	Writer	   *writer = hash_search(proof->writers, &xid, HASH_REMOVE, NULL);

	if (writer == NULL)
		return writes;
	writes = list_concat(writes, writer->writes);
	list_free(writer->writes);
	return writes;
}

static void
end_transaction(Proof *proof, TransactionId top, XLogReaderState *record)
{
	List	   *writes = take_writes(proof, top, NIL);
	TransactionId *subxids;
	int			count = wal_ended_subxids(record, &subxids);

	for (int i = 0; i < count; i++)
		writes = take_writes(proof, subxids[i], writes);

	if (wal_is_commit(record) && record->ReadRecPtr >= proof->position)
	{
		judge_writes(proof, writes, top, record->EndRecPtr);
		if (proof->ddl_xids != NULL)
			judge_numbers(proof, writes, top, record->ReadRecPtr);
	}
	list_free_deep(writes);
}

/* The second pass.  For a slot, it also judges the transactions that still run. */
static void
judge(Proof *proof, XLogRecPtr from, bool for_slot)
{
	XLogReaderState *reader = wal_open(from, proof->to);
	HASH_SEQ_STATUS scan;
	Writer	   *writer;

	wal_skim(reader, SKIM_INDEXES);
	wal_report_progress(reader, "checking changes against the catalogs");
	while (wal_next(reader))
	{
		write_targets_visit(reader, remember_write, proof);
		if (TransactionIdIsValid(wal_ended_xid(reader)))
			end_transaction(proof, wal_ended_xid(reader), reader);
	}
	wal_close(reader);

	if (!for_slot)
		return;
	hash_seq_init(&scan, proof->writers);
	while ((writer = hash_seq_search(&scan)) != NULL)
	{
		/* One that a crash has aborted left no record of its end. */
		if (TransactionIdIsInProgress(writer->xid) || TransactionIdDidCommit(writer->xid))
			judge_writes(proof, writer->writes, InvalidTransactionId, InvalidXLogRecPtr);
	}
}

/*
 * Is this a relation whose DDL changes() reports, or was it before its drop?  Of
 * the relations that are gone, only such tables and their like had logged files.
 */
static bool
is_reported_table(Proof *proof, Oid relid)
{
	HeapTuple	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class class;
	bool		result;

	if (!HeapTupleIsValid(tuple))
		return catalog_inval_find(proof->log, (CatalogKey) {KEY_RELATION, relid})->dropped_files;

	class = (Form_pg_class) GETSTRUCT(tuple);
	result = (class->relkind == RELKIND_RELATION || class->relkind == RELKIND_PARTITIONED_TABLE) &&
		class->relpersistence != RELPERSISTENCE_TEMP;
	ReleaseSysCache(tuple);
	return result;
}

/*
 * changes() tells DDL by comparing a table's catalog rows before and after it,
 * so no proof from the WAL can cover that.  Fills in unproven_ddl and ddl_xids.
 */
static void
find_unproven_ddl(Proof *proof)
{
	ListCell   *cell;

	if (proof->scope->wants_numbers)
		proof->ddl_xids = hash_table_create("transactions with DDL", sizeof(TransactionId),
											sizeof(TransactionId), CurrentMemoryContext);
	foreach(cell, catalog_inval_ddl(proof->log))
	{
		const RelationDdl *ddl = lfirst(cell);

		if (!is_reported_table(proof, ddl->relid))
			continue;
		if (proof->ddl_xids != NULL)
			(void) hash_search(proof->ddl_xids, &ddl->xid, HASH_ENTER, NULL);
		if (proof->scope->ddl != DDL_USE_NONE && proven_set_has_table(proof->proven, ddl->relid))
			proof->unproven_ddl = ddl;
	}
}

/* The sentence for a change under KEY_CATALOG_FILES or KEY_NO_RULE. */
static char *
describe_general(const CatalogChange *change)
{
	const char *name = get_rel_name(change->catalog);

	if (change->key.kind == KEY_CATALOG_FILES)
		return psprintf("System catalog %s was rewritten at %X/%X, and no slot held its rows or mappings.",
						name, LSN_FORMAT_ARGS(change->commit_lsn));
	return psprintf("No slot held the catalog rows for %s, which was changed at %X/%X and which the decoding of any transaction may read.",
					name != NULL ? psprintf("system catalog %s", name) : "a built-in object",
					LSN_FORMAT_ARGS(change->commit_lsn));
}

static char *
describe_refused(const Proof *proof)
{
	const WriteTarget *target = proof->refused.target;
	const CatalogDep *dep = proof->refused_for;
	XLogRecPtr	lsn = proof->refused.lsn;

	if (dep == NULL)
		return psprintf("No slot held the catalog rows for %s, which was written to at %X/%X and has since been dropped, truncated or rewritten.",
						write_target_describe(target), LSN_FORMAT_ARGS(lsn));
	if (target->key.kind == TARGET_ORIGIN)
		return psprintf("No slot held the catalog row for %s, which was used at %X/%X and has been changed since.",
						catalog_dep_describe(dep), LSN_FORMAT_ARGS(lsn));
	if (proof->refused_for_own_ddl)
		return psprintf("The transaction that wrote to %s at %X/%X also ran DDL, and a slot on a standby cannot keep its catalog rows readable. It can on a primary.",
						write_target_describe(target), LSN_FORMAT_ARGS(lsn));
	if (dep->key.kind == KEY_CATALOG_FILES || dep->key.kind == KEY_NO_RULE)
		return describe_general(catalog_inval_find(proof->log, dep->key));
	return psprintf("No slot held the catalog rows for %s, which was written to at %X/%X, and %s has been changed since.",
					write_target_describe(target), LSN_FORMAT_ARGS(lsn), catalog_dep_describe(dep));
}

/* The latest change from the position on that concerns every transaction, or NULL. */
static const CatalogChange *
find_general_change(const Proof *proof)
{
	const CatalogChange *rewrite = catalog_inval_find(proof->log, (CatalogKey) {KEY_CATALOG_FILES});
	const CatalogChange *latest = catalog_inval_find(proof->log, (CatalogKey) {KEY_NO_RULE});

	if (latest == NULL || (rewrite != NULL && rewrite->commit_lsn >= latest->commit_lsn))
		latest = rewrite;
	return latest != NULL && latest->commit_lsn >= proof->position ? latest : NULL;
}

/* Of the obstacles that were found, the one that a later position passes last. */
static Obstacle
describe_obstacle(const Proof *proof, const RestartPlan *plan)
{
	const CatalogChange *general = find_general_change(proof);
	XLogRecPtr	logical_since = proof->level.logical_since;
	TransactionId oldest_xid = oldest_xid_with_status();
	Obstacle	obstacle = {0};

	if (!XLogRecPtrIsInvalid(logical_since))
	{
		obstacle.cause = psprintf("The WAL before %X/%X was written with wal_level below logical.",
								  LSN_FORMAT_ARGS(logical_since));
		obstacle.passed_at = restart_plan_first_position(logical_since, InvalidTransactionId);
	}
	else if (TransactionIdPrecedes(plan->xmin, oldest_xid))
	{
		obstacle.cause = psprintf("The server no longer has the status of transaction %u in pg_xact.", plan->xmin);
		obstacle.passed_at = restart_plan_first_position(plan->restart_lsn, oldest_xid);
	}
	else if (general != NULL && (proof->refused.target == NULL || proof->refused_until <= general->end_lsn))
		obstacle = (Obstacle) {describe_general(general), general->end_lsn};
	else if (proof->refused.target != NULL)
		obstacle = (Obstacle) {describe_refused(proof), proof->refused_until};
	else if (proof->unproven_ddl != NULL && proof->scope->ddl == DDL_USE_DEPENDS)
	{
		obstacle.cause = psprintf("No slot held the catalog rows that tell what the DDL committed at %X/%X did.",
								  LSN_FORMAT_ARGS(proof->unproven_ddl->commit_lsn));
		obstacle.passed_at = proof->unproven_ddl->end_lsn;
	}
	return obstacle;
}

/*
 * Looks for an obstacle to decoding the transactions that commit in [position,
 * end) by the plan, which must not be SNAPSHOT_BORROWED.  For a slot, "end" is
 * InvalidXLogRecPtr.  For the answer to stay true, the caller must have reserved
 * the plan's WAL and the catalog rows of the oldest running transaction.
 *
 * With a scope, the proof covers only what that needs.  The decoder must then
 * keep to *limits, which is filled in unless it is NULL, and lasts as long as the
 * process.
 */
Obstacle
verify_wal(const RestartPlan *plan, XLogRecPtr position, XLogRecPtr end,
		   const ProofScope *scope, ProofLimits *limits)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_slotctl proof",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool		for_slot = XLogRecPtrIsInvalid(end);
	XLogRecPtr	now = wal_now();
	Obstacle	obstacle;
	Proof		proof = {
		.position = position,
		.to = for_slot ? now : Min(end, now),
		.scope = scope,
		.lacks_mappings = for_slot && RecoveryInProgress()
	};

	proof.log = catalog_inval_create(position, scope != NULL ? proof.to : position);
	proof.targets = hash_table_create("write targets", sizeof(TargetKey), sizeof(WriteTarget), context);
	proof.writers = hash_table_create("writers", sizeof(TransactionId), sizeof(Writer), context);

	/* The log must cover all DDL that the look-ups can have seen. */
	collect(&proof, plan->read_lsn, now);
	AcceptInvalidationMessages();
	look_up_targets(&proof);
	proof.proven = proven_set_create(scope, limits != NULL ? TopMemoryContext : context);
	collect(&proof, now, wal_now());

	if (proof.proven != NULL && !proven_set_is_complete(proof.proven, proof.log, position))
		proof.proven = NULL;
	if (proof.proven != NULL)
		leave_out_other_files(&proof);
	if (scope != NULL)
		find_unproven_ddl(&proof);
	if (XLogRecPtrIsInvalid(proof.level.logical_since) && find_suspects(&proof))
		judge(&proof, plan->restart_lsn, for_slot);

	MemoryContextSwitchTo(caller);
	obstacle = describe_obstacle(&proof, plan);
	if (limits != NULL)
		*limits = (ProofLimits) {proof.proven, proof.unproven_ddl ? proof.unproven_ddl->commit_lsn : InvalidXLogRecPtr, proof.misnumbered_at};
	MemoryContextDelete(context);
	return obstacle;
}
