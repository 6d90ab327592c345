/*
 * attempt.c
 *	  Turning an error into a reason, so that one failure does not stop the rest.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/stringinfo.h"
#include "utils/resowner.h"

#include "base/attempt.h"

/* The message, detail and hint of an error as one text. */
char *
error_as_sentences(const ErrorData *error)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%s.", error->message);
	text.data[0] = (char) pg_ascii_toupper((unsigned char) text.data[0]);
	if (error->detail != NULL)
		appendStringInfo(&text, " %s", error->detail);
	if (error->hint != NULL)
		appendStringInfo(&text, " %s", error->hint);
	return text.data;
}

/*
 * Runs the attempt in a subtransaction.  Returns NULL, its refusal, or the
 * error that it raised, as sentences.  A cancel is raised again.
 *
 * Unless sqlerrcode is NULL, it gets the SQLSTATE of the error, 55000 for a
 * refusal, and ERRCODE_SUCCESSFUL_COMPLETION if there was neither.
 */
const char *
attempt_run(Attempt attempt, void *arg, int *sqlerrcode)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	const char *volatile refusal = NULL;
	volatile int code = ERRCODE_SUCCESSFUL_COMPLETION;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		refusal = attempt(arg);
		if (refusal != NULL)
			code = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData  *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		refusal = error_as_sentences(error);
		code = error->sqlerrcode;
		RollbackAndReleaseCurrentSubTransaction();
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		{
			CurrentResourceOwner = owner;
			ReThrowError(error);
		}
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	if (sqlerrcode != NULL)
		*sqlerrcode = code;
	return refusal;
}
