/*
 * change_quals.c
 *	  Using a query's WHERE clause and select list to decode less.
 *
 * A condition compares a column with operands that stay the same during a
 * scan: constants, parameters, now().  It holds if it does for any of them, or
 * of their elements if they are arrays.  In a plan it is three integers: the
 * column, the btree strategy, and how many operands it has.
 *
 * The executor still tests every clause on every row, so a condition need only
 * keep all the rows that pass.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "changes/change_quals.h"
#include "history/marks.h"
#include "position/timemap.h"
#include "wal/wal_reader.h"

/* One comparison of a column with an operand. */
typedef struct Test
{
	ChangeColumn column;
	int			strategy;
	Node	   *operand;
} Test;

/* The values of a condition's operands, less the nulls. */
typedef struct Operands
{
	int			count;
	Datum	   *values;			/* of the column's type */
} Operands;

/* The columns of a relation of changes that a query uses. */
uint32
change_columns_needed(RelOptInfo *rel)
{
	Bitmapset  *attributes = NULL;
	uint32		columns = 0;
	ListCell   *cell;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &attributes);
	foreach(cell, rel->baserestrictinfo)
		pull_varattnos((Node *) lfirst_node(RestrictInfo, cell)->clause, rel->relid, &attributes);

	if (bms_is_member(-FirstLowInvalidHeapAttributeNumber, attributes))
		return (COLUMN_BIT(CHANGE_COLUMNS) - 1) | WHOLE_ROW;

	for (int column = 0; column < CHANGE_COLUMNS; column++)
	{
		if (bms_is_member(column + 1 - FirstLowInvalidHeapAttributeNumber, attributes))
			columns |= COLUMN_BIT(column);
	}
	return columns;
}

/* What an operator means with the column on its left, if we can use it. */
static int
operator_strategy(ChangeColumn column, Oid operator, Oid collation)
{
	/* In the order of the btree strategies. */
	static const Oid orderings[][BTMaxStrategyNumber] = {
		{F_PG_LSN_LT, F_PG_LSN_LE, F_PG_LSN_EQ, F_PG_LSN_GE, F_PG_LSN_GT},
		{F_TIMESTAMPTZ_LT, F_TIMESTAMPTZ_LE, F_TIMESTAMPTZ_EQ, F_TIMESTAMPTZ_GE, F_TIMESTAMPTZ_GT},
		{F_TIMESTAMPTZ_LT_DATE, F_TIMESTAMPTZ_LE_DATE, F_TIMESTAMPTZ_EQ_DATE,
		F_TIMESTAMPTZ_GE_DATE, F_TIMESTAMPTZ_GT_DATE},
		{F_TIMESTAMPTZ_LT_TIMESTAMP, F_TIMESTAMPTZ_LE_TIMESTAMP, F_TIMESTAMPTZ_EQ_TIMESTAMP,
		F_TIMESTAMPTZ_GE_TIMESTAMP, F_TIMESTAMPTZ_GT_TIMESTAMP}
	};
	Oid			function = get_opcode(operator);

	switch (column)
	{
		case CHANGE_COMMIT_LSN:
		case CHANGE_COMMIT_TIME:
			for (int i = 0; i < lengthof(orderings); i++)
			{
				for (int strategy = 1; strategy <= BTMaxStrategyNumber; strategy++)
				{
					if (function == orderings[i][strategy - 1])
						return strategy;
				}
			}
			break;
		case CHANGE_XID:
			if (function == F_XIDEQ || function == F_XIDEQINT4)
				return BTEqualStrategyNumber;
			break;
		case CHANGE_SCHEMA_NAME:
		case CHANGE_TABLE_NAME:
		case CHANGE_ROOT_TABLE:
		case CHANGE_OP:
			if ((function == F_TEXTEQ || function == F_TEXTEQNAME) &&
				OidIsValid(collation) && get_collation_isdeterministic(collation))
				return BTEqualStrategyNumber;
			break;
		default:
			break;
	}
	return InvalidStrategy;
}

static bool
make_test(Test *test, RelOptInfo *rel, Node *left, Oid operator, Oid collation, Node *right)
{
	Var		   *var = (Var *) left;

	if (!IsA(left, Var) || var->varno != rel->relid || var->varattno <= 0 ||
		contain_var_clause(right) || contain_volatile_functions(right) || contain_subplans(right))
		return false;

	test->column = var->varattno - 1;
	test->strategy = operator_strategy(test->column, operator, collation);
	test->operand = right;
	return test->strategy != InvalidStrategy;
}

static bool
read_test(Test *test, RelOptInfo *rel, Node *clause)
{
	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
	{
		OpExpr	   *op = (OpExpr *) clause;

		return make_test(test, rel, linitial(op->args), op->opno,
						 op->inputcollid, lsecond(op->args)) ||
			make_test(test, rel, lsecond(op->args), get_commutator(op->opno),
					  op->inputcollid, linitial(op->args));
	}
	if (IsA(clause, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) clause;

		return op->useOr && make_test(test, rel, linitial(op->args), op->opno,
									  op->inputcollid, lsecond(op->args));
	}
	return false;
}

/*
 * Find the conditions among a relation's clauses, appending their operands to
 * a list.  "xid IN (1, 2)" arrives as an OR of comparisons.
 */
List *
change_quals_find(RelOptInfo *rel, List **operands)
{
	List	   *conditions = NIL;
	ListCell   *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		Node	   *clause = (Node *) lfirst_node(RestrictInfo, cell)->clause;
		List	   *arms = is_orclause(clause) ? ((BoolExpr *) clause)->args : list_make1(clause);
		List	   *found = NIL;
		Test		first;
		Test		test;
		ListCell   *arm;

		if (!read_test(&first, rel, linitial(arms)))
			continue;

		foreach(arm, arms)
		{
			if (read_test(&test, rel, lfirst(arm)) &&
				test.column == first.column && test.strategy == first.strategy)
				found = lappend(found, test.operand);
		}

		if (list_length(found) == list_length(arms))
		{
			conditions = lappend(conditions,
								 list_make3_int(first.column, first.strategy, list_length(found)));
			*operands = list_concat(*operands, found);
		}
	}
	return conditions;
}

/* A value as the type of the column that it is compared with. */
static Datum
convert_operand(Datum value, Oid type)
{
	int			overflow;		/* the result is then infinite, which will do */

	switch (getBaseType(type))
	{
		case DATEOID:
			return TimestampTzGetDatum(date2timestamptz_opt_overflow(DatumGetDateADT(value),
																	 &overflow));
		case TIMESTAMPOID:
			return TimestampTzGetDatum(timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value),
																		  &overflow));
		case NAMEOID:
			return CStringGetTextDatum(NameStr(*DatumGetName(value)));
		default:
			return value;
	}
}

static void
evaluate_operand(Operands *operands, ExprState *state, ExprContext *context)
{
	Oid			type = exprType((Node *) state->expr);
	Oid			element = get_base_element_type(type);
	bool		isnull;
	Datum		value = ExecEvalExpr(state, context, &isnull);
	Datum	   *values = &value;
	bool	   *nulls = &isnull;
	int			count = 1;

	if (!isnull && OidIsValid(element))
	{
		int16		length;
		bool		by_value;
		char		align;

		type = element;
		get_typlenbyvalalign(type, &length, &by_value, &align);
		deconstruct_array(DatumGetArrayTypeP(value), type, length, by_value, align,
						  &values, &nulls, &count);
	}

	operands->values = repalloc(operands->values, (operands->count + count) * sizeof(Datum));
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			operands->values[operands->count++] = convert_operand(values[i], type);
	}
}

static void
limit_commit_lsn(ChangeQuery *query, int strategy, const Operands *operands)
{
	XLogRecPtr	lowest = PG_UINT64_MAX;
	XLogRecPtr	highest = 0;

	for (int i = 0; i < operands->count; i++)
	{
		/* Anything past the range is as good as its end, and cannot overflow. */
		XLogRecPtr	lsn = Min(DatumGetLSN(operands->values[i]), query->end);

		lowest = Min(lowest, lsn);
		highest = Max(highest, lsn);
	}

	if (strategy >= BTEqualStrategyNumber)
	{
		query->lowest_asked = Max(query->lowest_asked, lowest + (strategy == BTGreaterStrategyNumber));
		query->start = Max(query->start, query->lowest_asked);
	}
	if (strategy <= BTEqualStrategyNumber)
	{
		query->end = Min(query->end, highest + (strategy != BTLessStrategyNumber));
		query->highest_asked = Min(query->highest_asked, highest);
	}
}

static void
limit_commit_time(ChangeQuery *query, int strategy, const Operands *operands)
{
	TimestampTz lowest = DT_NOEND;
	TimestampTz highest = DT_NOBEGIN;

	for (int i = 0; i < operands->count; i++)
	{
		lowest = Min(lowest, DatumGetTimestampTz(operands->values[i]));
		highest = Max(highest, DatumGetTimestampTz(operands->values[i]));
	}

	if (strategy >= BTEqualStrategyNumber)
		query->earliest = Max(query->earliest, lowest);
	if (strategy <= BTEqualStrategyNumber)
		query->latest = Min(query->latest, highest);
}

static void
limit_xids(ChangeQuery *query, const Operands *operands)
{
	TransactionId *xids = palloc(operands->count * sizeof(TransactionId));
	int			count = 0;

	for (int i = 0; i < operands->count; i++)
	{
		TransactionId xid = DatumGetTransactionId(operands->values[i]);

		if (TransactionIdIsNormal(xid) && change_query_has_xid(query, xid))
			xids[count++] = xid;
	}
	change_query_set_xids(query, xids, count);
}

/* Appends the values that are no operation to a list. */
static void
limit_ops(ChangeQuery *query, const Operands *operands, List **unknown)
{
	uint32		ops = 0;

	for (int i = 0; i < operands->count; i++)
	{
		char	   *name = TextDatumGetCString(operands->values[i]);
		int			op = 0;

		while (op < CHANGE_OPS && strcmp(name, change_op_names[op]) != 0)
			op++;
		if (op < CHANGE_OPS)
			ops |= OP_BIT(op);
		else
			*unknown = lappend(*unknown, name);
	}
	query->ops &= ops;
}

static List *
operand_names(const Operands *operands)
{
	List	   *names = NIL;

	for (int i = 0; i < operands->count; i++)
		names = lappend(names, TextDatumGetCString(operands->values[i]));
	return names;
}

/*
 * Restrict a query by conditions, given the states of their operands.  Its
 * range may come out empty, or with the end before the start.  Returns the
 * values that op is compared with and never has.
 */
List *
change_quals_apply(ChangeQuery *query, List *conditions, List *states, ExprContext *context)
{
	List	   *unknown_ops = NIL;
	int			next = 0;
	ListCell   *cell;

	foreach(cell, conditions)
	{
		List	   *condition = lfirst(cell);
		ChangeColumn column = linitial_int(condition);
		Operands	operands = {0, palloc(sizeof(Datum))};

		for (int i = 0; i < lthird_int(condition); i++)
			evaluate_operand(&operands, list_nth(states, next++), context);

		if (operands.count == 0)
			query->ops = 0;
		else if (column == CHANGE_COMMIT_LSN)
			limit_commit_lsn(query, lsecond_int(condition), &operands);
		else if (column == CHANGE_COMMIT_TIME)
			limit_commit_time(query, lsecond_int(condition), &operands);
		else if (column == CHANGE_XID)
			limit_xids(query, &operands);
		else if (column == CHANGE_OP)
			limit_ops(query, &operands, &unknown_ops);
		else if (column == CHANGE_SCHEMA_NAME)
			query->schema_names = operand_names(&operands);
		else if (column == CHANGE_TABLE_NAME)
			query->table_names = operand_names(&operands);
		else
			query->root_names = operand_names(&operands);
	}
	return unknown_ops;
}

/*
 * A transaction commits after every mark at which it had not begun, and before
 * every mark at which it had ended.
 */
static void
narrow_by_xids(ChangeQuery *query)
{
	MarkScan   *scan = marks_from_lsn(query->start, ForwardScanDirection);
	Mark		mark;

	while (marks_next(scan, &mark) && mark.lsn < query->end)
	{
		bool		none_begun = true;
		bool		all_ended = true;

		for (int i = 0; i < query->nxids && (none_begun || all_ended); i++)
		{
			none_begun &= TransactionIdFollowsOrEquals(query->xids[i], mark.xmax);
			all_ended &= TransactionIdPrecedes(query->xids[i], mark.xmin);
		}

		if (none_begun)
			query->start = Max(query->start, mark.lsn);
		if (all_ended)
			query->end = mark.lsn;
	}
	marks_end(scan);
}

/* Shorten a query's range to where the marks say that its rows can be. */
void
change_quals_narrow(ChangeQuery *query)
{
	if (query->ops == 0 || query->nxids == 0 || query->earliest > query->latest ||
		TIMESTAMP_IS_NOEND(query->earliest) || TIMESTAMP_IS_NOBEGIN(query->latest))
		query->end = query->start;
	else
	{
		if (!TIMESTAMP_IS_NOBEGIN(query->earliest))
		{
			XLogRecPtr	bound = time_lower_bound(query->earliest);

			query->start = Max(query->start, bound);
		}
		if (!TIMESTAMP_IS_NOEND(query->latest))
		{
			XLogRecPtr	bound = time_upper_bound(query->latest);

			query->end = Min(query->end, bound);
		}
		if (query->nxids > 0)
			narrow_by_xids(query);
	}
	query->start = Min(query->start, query->end);
}

/*
 * Shorten a query's range to the commits of its listed transactions, if it has
 * any.  This skims the WAL, which is far less work than decoding it.  WAL that is
 * not in pg_wal is left for the workers to fetch or refuse.
 */
void
change_quals_narrow_to_commits(ChangeQuery *query)
{
	XLogRecPtr	first = InvalidXLogRecPtr;
	XLogRecPtr	last = InvalidXLogRecPtr;
	XLogReaderState *reader;
	int			found = 0;

	if (query->start >= query->end || !wal_is_present(query->start))
		return;

	reader = wal_open(query->start, query->end);
	wal_skim(reader, SKIM_DATA);
	wal_report_progress(reader, "looking for the transactions");
	while (found < query->nxids && wal_next(reader))
	{
		if (!wal_is_commit(reader) || change_query_find_xid(query, wal_ended_xid(reader)) < 0)
			continue;
		last = reader->ReadRecPtr;
		if (found++ == 0)
			first = last;
	}
	wal_close(reader);

	if (found > 0)
	{
		query->start = first;
		query->end = last + 1;
	}
}
