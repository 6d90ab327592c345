/*
 * restore_command.h
 *	  Running slotctl.restore_command in the background.
 */
#ifndef SLOTCTL_RESTORE_COMMAND_H
#define SLOTCTL_RESTORE_COMMAND_H

#include "lib/ilist.h"

/* The upper limit of slotctl.restore_prefetch. */
#define MAX_RESTORE_PREFETCH 32

/* One run of the command.  It must stay at one address while it runs. */
typedef struct RestoreRun
{
	dlist_node	node;			/* in the list of those that run */
	pid_t		pid;			/* also its process group; 0 once it has ended */
	int			pipe;			/* its stdout and stderr; -1 after their end */
	int			status;			/* as from waitpid(), once it has ended */
	char		output[512];	/* the end of what it has printed */
} RestoreRun;

extern void restore_command_path(const char *name, char *path);
extern void restore_command_start(RestoreRun *run, const char *name);
extern bool restore_command_wait(RestoreRun *run, int timeout_ms);
extern void restore_command_stop(RestoreRun *run);
extern void restore_command_clean_up(void);

#endif							/* SLOTCTL_RESTORE_COMMAND_H */
