/*
 * as_of_funcs.c
 *	  as_of().
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "fmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "asof/as_of.h"
#include "base/checks.h"
#include "base/compat.h"
#include "position/position.h"
#include "restart/restart_point.h"

PG_FUNCTION_INFO_V1(slotctl_as_of);

/* Opens the relation whose row type the first argument has, if all of it may be read. */
static Relation
open_table_argument(FunctionCallInfo fcinfo)
{
	Oid			type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Oid			relid = get_typ_typrelid(type);
	Relation	relation;

	if (!OidIsValid(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("type %s is not the row type of a table", format_type_be(type)),
				errhint("Name the table as in slotctl.as_of(NULL::my_table, ...), with its schema if a type has the same name."));

	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ALL) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relid)), get_rel_name(relid));

	relation = relation_open(relid, AccessShareLock);
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot read the past of table \"%s\" under row-level security",
					   RelationGetRelationName(relation)),
				errhint("Use a role that bypasses row-level security."));
	return relation;
}

/* as_of(a_table, at_position).  Only the type of the first argument counts. */
Datum
slotctl_as_of(PG_FUNCTION_ARGS)
{
	Relation	relation;
	XLogRecPtr	position;

	require_replication();
	require_decoding();
	require_argument(fcinfo, 1, "at_position");
	relation = open_table_argument(fcinfo);
	position = position_start_arg(fcinfo, 1);

	InitMaterializedSRF(fcinfo, 0);
	as_of_read(relation, position, ((ReturnSetInfo *) fcinfo->resultinfo)->setResult);
	relation_close(relation, NoLock);
	return (Datum) 0;
}
