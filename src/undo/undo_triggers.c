/*
 * undo_triggers.c
 *	  Keeping triggers from firing during an undo, and constraints from breaking.
 *
 * What triggers, rules and cascades did is in the range and is undone with it,
 * so they must not act again.  Setting session_replication_role to replica
 * silences the ordinary ones; it takes a right, so it is asked for only where
 * one would fire.  A trigger that fires in that role too is disabled for the
 * time of the undo.
 *
 * Foreign keys and deferrable unique constraints are enforced by triggers, and
 * fall silent with the rest.  They have to: a cascade is logged parent first,
 * so its undo puts the children back before their parent.  Each that the undo
 * could have broken is checked by a query at the end.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "rewrite/prs2lock.h"
#include "rewrite/rewriteDefine.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "undo/undo.h"
#include "undo/undo_constraints.h"
#include "undo/undo_triggers.h"

/* One side of a constraint, as it bears on a table that the undo writes to. */
typedef struct SilentConstraint
{
	const UndoTable *table;
	Oid			constraint;
	ConstraintSide side;
} SilentConstraint;

/* The events, as in a trigger's type, that the undo's statements raise. */
static int
raised_events(const UndoTable *table)
{
	int			events = (table->inserts || table->reinserts ? TRIGGER_TYPE_INSERT : 0) |
	(table->updates ? TRIGGER_TYPE_UPDATE : 0) |
	(table->deletes ? TRIGGER_TYPE_DELETE : 0);

	/* Updating an identity column takes a DELETE and an INSERT. */
	for (int i = 0; table->updates && i < table->desc->ncolumns; i++)
	{
		if (table->desc->columns[i].is_identity)
			events |= TRIGGER_TYPE_INSERT | TRIGGER_TYPE_DELETE;
	}
	return events;
}

static void
add_constraint(UndoTriggers *triggers, const UndoTable *table, const Trigger *trigger)
{
	SilentConstraint *silent = palloc(sizeof(SilentConstraint));
	int			kind = RI_FKey_trigger_type(trigger->tgfoid);
	char	   *preparation;

	silent->table = table;
	silent->constraint = trigger->tgconstraint;
	if (trigger->tgfoid == F_UNIQUE_KEY_RECHECK)
		silent->side = SIDE_UNIQUE;
	else if (kind != RI_TRIGGER_NONE)
		silent->side = kind == RI_TRIGGER_PK ? SIDE_REFERENCED : SIDE_REFERENCING;
	else
		return;

	triggers->constraints = lappend(triggers->constraints, silent);

	/*
	 * A foreign key's trigger on the parent locks this before it takes its
	 * snapshot.
	 */
	if (silent->side == SIDE_REFERENCING)
		triggers->locked_tables =
			list_append_unique_oid(triggers->locked_tables,
								   undo_constraint_table(undo_constraint_whole(silent->constraint, silent->side)));

	preparation = undo_constraint_preparation(silent->constraint, silent->side);
	if (preparation != NULL)
		triggers->before = list_append_unique(triggers->before, makeString(preparation));
}

static void
silence_trigger(UndoTriggers *triggers, const UndoTable *table, const Trigger *trigger)
{
	const char *table_name = table->desc->sql_name;
	const char *name = quote_identifier(trigger->tgname);

	add_constraint(triggers, table, trigger);
	if (trigger->tgenabled == TRIGGER_FIRES_ON_ORIGIN)
	{
		triggers->replica_table = table_name;
		return;
	}

	triggers->before = lappend(triggers->before,
							   makeString(psprintf("ALTER TABLE ONLY %s DISABLE TRIGGER %s;",
												   table_name, name)));
	triggers->after = lappend(triggers->after,
							  makeString(psprintf("ALTER TABLE ONLY %s ENABLE %s TRIGGER %s;",
												  table_name,
												  trigger->tgenabled == TRIGGER_FIRES_ALWAYS ?
												  "ALWAYS" : "REPLICA", name)));
}

static void
silence_rule(UndoTriggers *triggers, const UndoTable *table, const RewriteRule *rule)
{
	if (rule->enabled == RULE_FIRES_ON_ORIGIN)
		triggers->replica_table = table->desc->sql_name;
	else if (rule->enabled != RULE_DISABLED)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot undo changes to table %s", table->desc->sql_name),
				errdetail("It has a rule that is enabled with ALWAYS or REPLICA."),
				errhint("Use ALTER TABLE ... DISABLE RULE for the time of the undo."));
}

/* Work out what it takes to keep the triggers and rules of an undo's tables silent. */
UndoTriggers *
undo_triggers_create(const Undo *undo)
{
	UndoTriggers *triggers = palloc0(sizeof(UndoTriggers));
	int			level = push_writing_settings();
	ListCell   *cell;

	foreach(cell, undo->tables)
	{
		UndoTable  *table = lfirst(cell);
		Relation	relation = table_open(table->desc->relid, NoLock);
		TriggerDesc *trigdesc = CopyTriggerDesc(relation->trigdesc);
		int			events = raised_events(table);

		triggers->locked_tables = list_append_unique_oid(triggers->locked_tables, table->relid);
		for (int i = 0; relation->rd_rules != NULL && i < relation->rd_rules->numLocks; i++)
			silence_rule(triggers, table, relation->rd_rules->rules[i]);
		table_close(relation, NoLock);

		for (int i = 0; trigdesc != NULL && i < trigdesc->numtriggers; i++)
		{
			Trigger    *trigger = &trigdesc->triggers[i];

			if (trigger->tgenabled != TRIGGER_DISABLED && (trigger->tgtype & events) != 0)
				silence_trigger(triggers, table, trigger);
		}
	}
	AtEOXact_GUC(true, level);
	return triggers;
}

static bool
may_be_broken(const SilentConstraint *silent)
{
	const UndoTable *table = silent->table;

	return (silent->side == SIDE_REFERENCED ? table->deletes : table->inserts || table->reinserts) ||
		(table->updates && undo_constraint_uses(silent->constraint, silent->side, table->updated));
}

/* The ConstraintChecks to run after the undo's last step. */
List *
undo_triggers_checks(const UndoTriggers *triggers)
{
	List	   *done[CONSTRAINT_SIDES] = {NIL};
	List	   *checks = NIL;
	int			level = push_writing_settings();
	ListCell   *cell;

	foreach(cell, triggers->constraints)
	{
		SilentConstraint *silent = lfirst(cell);
		Oid			whole = undo_constraint_whole(silent->constraint, silent->side);

		if (list_member_oid(done[silent->side], whole) || !may_be_broken(silent))
			continue;
		done[silent->side] = lappend_oid(done[silent->side], whole);
		checks = lappend(checks, undo_constraint_check(whole, silent->side));
	}
	AtEOXact_GUC(true, level);
	return checks;
}
