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
 * Runs the attempt in a subtransaction, and returns its refusal or its error.
 * A cancel is passed on.
 */
const char *
attempt_run(Attempt attempt, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	const char *volatile refusal = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		refusal = attempt(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData  *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		refusal = error_as_sentences(error);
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
	return refusal;
}
