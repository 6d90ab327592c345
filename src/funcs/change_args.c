/*
 * change_args.c
 *	  Reading the arguments that the functions on changes have in common.
 */
#include "postgres.h"

#include "base/checks.h"
#include "base/compat.h"
#include "failover/promotion.h"
#include "funcs/change_args.h"
#include "position/position.h"

/*
 * Check the caller's rights, and initialize a query from a function's first
 * three arguments: start_at, end_at and tables.  A name that matches no table
 * is reported at unmatched_level once the range has been read.
 */
void
change_args_read(ChangeQuery *query, FunctionCallInfo fcinfo, int unmatched_level)
{
	require_replication();
	promotion_check_wait();

	change_query_init(query);
	position_range_args(fcinfo, 0, &query->start, &query->end);
	if (!PG_ARGISNULL(2))
		query->tables = table_filter_parse(PG_GETARG_ARRAYTYPE_P(2), unmatched_level);
}

/* Limit a query to the transactions in an argument of type xid[], unless NULL. */
void
change_args_read_xids(ChangeQuery *query, FunctionCallInfo fcinfo, int argument)
{
	ArrayType  *array;
	TransactionId *xids;
	int			count;

	if (PG_ARGISNULL(argument))
		return;

	array = PG_GETARG_ARRAYTYPE_P(argument);
	if (array_contains_nulls(array))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("transaction ID must not be null"));

	count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	xids = palloc(count * sizeof(TransactionId));
	memcpy(xids, ARR_DATA_PTR(array), count * sizeof(TransactionId));
	change_query_set_xids(query, xids, count);
}
