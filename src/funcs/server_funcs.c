/*
 * server_funcs.c
 *	  Taking over the server's functions that read a slot.
 *
 * Built-in functions pass no hook when they are called, but the object access
 * hook hears of each one that a plan is going to call.  When that is one of the
 * four pg_logical_slot_*_changes functions, the plan's state is searched once
 * the executor has built it, and the call is pointed at get_changes.c.  These
 * functions return sets, so only two kinds of node can call them.
 *
 * A call that was missed would run the server's own code, which fails on a
 * restart option and on an archive-backed slot.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "funcs/get_changes.h"
#include "funcs/server_funcs.h"
#include "walsender/reader_checks.h"

/*
 * An element of FunctionScanState.funcstates, whose type is private to the
 * server.  Only its size and its first member matter here.
 */
typedef struct ScannedFunction
{
	SetExprState *call;
	void	   *descriptor;
	int			columns;
	void	   *store;
	int64		rows;
	void	   *slot;
} ScannedFunction;

static object_access_hook_type next_access_hook;
static ExecutorStart_hook_type next_start_hook;

/* How many calls of the four functions this process has prepared. */
static uint64 prepared_calls = 0;

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int subobject, void *arg)
{
	if (next_access_hook != NULL)
		next_access_hook(access, class, object, subobject, arg);
	if (access != OAT_FUNCTION_EXECUTE)
		return;
	if (get_changes_replaces(object))
		prepared_calls++;
	else
		reader_check_function(object);
}

static void
redirect_call(Node *node)
{
	if (IsA(node, SetExprState) && get_changes_replaces(((SetExprState *) node)->func.fn_oid))
		((SetExprState *) node)->func.fn_addr = get_changes_for_server;
}

/* A planstate_tree_walker() callback. */
static bool
redirect_calls(PlanState *node, void *context)
{
	if (IsA(node, FunctionScanState))
	{
		const FunctionScanState *scan = (FunctionScanState *) node;

		for (int i = 0; i < scan->nfuncs; i++)
			redirect_call((Node *) ((ScannedFunction *) scan->funcstates)[i].call);
	}
	else if (IsA(node, ProjectSetState))
	{
		const ProjectSetState *projection = (ProjectSetState *) node;

		for (int i = 0; i < projection->nelems; i++)
			redirect_call(projection->elems[i]);
	}
	return planstate_tree_walker(node, redirect_calls, context);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	uint64		before = prepared_calls;

	if (next_start_hook != NULL)
		next_start_hook(query, flags);
	else
		standard_ExecutorStart(query, flags);
	if (prepared_calls != before)
		(void) redirect_calls(query->planstate, NULL);
}

/* For the postmaster, while it preloads the library. */
void
server_funcs_install(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
}
