/*
 * attempt.h
 *	  Turning an error into a reason, so that one failure does not stop the rest.
 */
#ifndef SLOTCTL_ATTEMPT_H
#define SLOTCTL_ATTEMPT_H

/* Returns NULL, or sentences that say why it refused. */
typedef const char *(*Attempt) (void *arg);

extern const char *attempt_run(Attempt attempt, void *arg, int *sqlerrcode);
extern char *error_as_sentences(const ErrorData *error);

#endif							/* SLOTCTL_ATTEMPT_H */
