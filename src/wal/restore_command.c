/*
 * restore_command.c
 *	  Running slotctl.restore_command in the background.
 *
 * The server's system() and popen() will not do: several commands run at once,
 * and each must be ended at once, with all its children, when it is no longer
 * wanted.  So each gets a process group of its own.
 *
 * That puts the commands out of reach of the postmaster's signals, and a
 * backend that crashes cleans up nothing.  Therefore a watchdog runs beside
 * them: a shell that reads the list of process groups from a pipe.  When the
 * pipe closes, however this process has ended, it kills those groups and
 * removes the directory of fetched files.  If the machine itself crashes, the
 * server removes that directory at its start, as it is named like any temporary
 * file.
 *
 * Nothing that a user chose gets into the command: %f is hexadecimal, and %p is
 * a relative path that we make.
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "common/file_utils.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/latch.h"

#include "base/pause.h"
#include "base/settings.h"
#include "wal/restore_command.h"

#define TEMP_DIRECTORY "base/" PG_TEMP_FILES_DIR

/* A killed process that is stuck in the kernel is waited for only so long. */
#define REAP_POLL_US 200
#define REAP_POLLS 5000

static const char *const watchdog_script =
"while read -r line; do groups=$line; done; "
"for group in $groups; do kill -s KILL -- \"-$group\"; done; "
"rm -rf -- \"$1\"";

extern char **environ;

static pid_t watchdog_pid = 0;
static int	watchdog_pipe = -1;
static dlist_head running = DLIST_STATIC_INIT(running);

/* Fills in MAXPGPATH bytes with the path at which the named file arrives. */
void
restore_command_path(const char *name, char *path)
{
	snprintf(path, MAXPGPATH, TEMP_DIRECTORY "/" PG_TEMP_FILE_PREFIX "%d.slotctl_archive/%s",
			 MyProcPid, name);
}

/*
 * In a container the postmaster can be process 1, which inherits all orphans.
 * It takes one that was killed for a crashed backend, and restarts the server.
 * So there, this process adopts the orphans of its commands.
 */
static void
adopt_orphans(bool adopt)
{
#ifdef PR_SET_CHILD_SUBREAPER
	if (PostmasterPid == 1)
		(void) prctl(PR_SET_CHILD_SUBREAPER, (unsigned long) adopt, 0UL, 0UL, 0UL);
#endif
}

/*
 * Starts a shell in a new process group, with a pipe to its input or from its
 * output.  Our end of the pipe does not block, and is returned in *our_end.
 */
static pid_t
spawn_shell(const char *script, const char *argument, bool to_input, int *our_end)
{
	const char *argv[] = {"sh", "-c", script, "sh", argument, NULL};
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t	signals;
	int			ends[2];
	int			ours;
	int			theirs;
	pid_t		pid;
	int			error;

	if (pipe(ends) != 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not create a pipe for slotctl.restore_command: %m"));
	ours = ends[to_input ? 1 : 0];
	theirs = ends[to_input ? 0 : 1];
	(void) fcntl(ours, F_SETFL, O_NONBLOCK);
	(void) fcntl(ours, F_SETFD, FD_CLOEXEC);
	(void) fcntl(theirs, F_SETFD, FD_CLOEXEC);

	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, theirs, to_input ? STDIN_FILENO : STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&files, to_input ? STDOUT_FILENO : STDIN_FILENO, DEVNULL, O_RDWR, 0);
	posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigaddset(&signals, SIGPIPE);
	posix_spawnattr_setsigdefault(&attributes, &signals);

	error = posix_spawn(&pid, "/bin/sh", &files, &attributes, (char **) argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	close(theirs);
	if (error != 0)
	{
		close(ours);
		errno = error;
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not start a shell for slotctl.restore_command: %m"));
	}
	ReserveExternalFD();
	*our_end = ours;
	return pid;
}

static void
close_pipe(int *end)
{
	if (*end < 0)
		return;
	close(*end);
	ReleaseExternalFD();
	*end = -1;
}

/*
 * Kills a process group and returns its leader's exit status.  The leader has
 * not been reaped yet, so the number cannot have gone to another process.
 */
static int
kill_and_reap(pid_t leader)
{
	int			result = SIGKILL;
	int			polls = 0;
	int			status;
	pid_t		reaped;

	(void) kill(-leader, SIGKILL);
	while ((reaped = waitpid(-leader, &status, WNOHANG)) >= 0 && polls < REAP_POLLS)
	{
		if (reaped == leader)
			result = status;
		else if (reaped == 0)
		{
			pg_usleep(REAP_POLL_US);
			polls++;
		}
	}
	return result;
}

static void
start_watchdog(void)
{
	char		directory[MAXPGPATH];

	restore_command_path("", directory);
	watchdog_pid = spawn_shell(watchdog_script, directory, true, &watchdog_pipe);
	adopt_orphans(true);
}

/* Sends the list of process groups.  A line this short is written atomically. */
static void
tell_watchdog(void)
{
	char		line[512];
	Size		length = 0;
	dlist_iter	iter;

	dlist_foreach(iter, &running)
	{
		length += snprintf(line + length, sizeof(line) - length, "%d ",
						   (int) dlist_container(RestoreRun, node, iter.cur)->pid);
		Assert(length < sizeof(line));
	}
	line[length++] = '\n';
	if (write(watchdog_pipe, line, length) < 0)
		ereport(LOG,
				errcode_for_file_access(),
				errmsg("could not write to the watchdog of slotctl.restore_command: %m"));
}

/* The command with its placeholders replaced, as the server would run it. */
static char *
build_command(const char *name, const char *path)
{
	StringInfoData command;

	initStringInfo(&command);
	for (const char *c = slotctl_restore_command; *c != '\0'; c++)
	{
		const char *value = NULL;

		if (c[0] == '%' && c[1] == 'f')
			value = name;
		else if (c[0] == '%' && c[1] == 'p')
			value = path;
		else if (c[0] == '%' && c[1] == 'r')
			value = "000000000000000000000000"; /* no file may be cleaned up */
		else if (c[0] == '%' && c[1] == '%')
			value = "%";

		if (value == NULL)
			appendStringInfoChar(&command, *c);
		else
		{
			appendStringInfoString(&command, value);
			c++;
		}
	}
	return command.data;
}

/*
 * Starts the command for the named file, and returns at once.  The caller must
 * see to it that restore_command_clean_up() is called in the end.
 */
void
restore_command_start(RestoreRun *run, const char *name)
{
	char		path[MAXPGPATH];
	char	   *command;

	if (watchdog_pid == 0)
		start_watchdog();
	restore_command_path("", path);
	PathNameCreateTemporaryDir(TEMP_DIRECTORY, path);

	restore_command_path(name, path);
	(void) unlink(path);
	command = build_command(name, path);
	run->output[0] = '\0';
	run->pid = spawn_shell(command, NULL, false, &run->pipe);
	dlist_push_tail(&running, &run->node);
	tell_watchdog();
	pfree(command);
}

/*
 * Takes in some of what the command has printed, and returns whether there was
 * any.  Its encoding is unknown, so only ASCII is kept, as one line.
 */
static bool
read_output(RestoreRun *run)
{
	char		bytes[sizeof(run->output) - 1];
	ssize_t		got = run->pipe < 0 ? -1 : read(run->pipe, bytes, sizeof(bytes));
	Size		length = strlen(run->output);
	Size		kept;

	if (got == 0)
		close_pipe(&run->pipe);
	if (got <= 0)
		return false;

	kept = Min(length, sizeof(bytes) - got);
	memmove(run->output, run->output + length - kept, kept);
	for (ssize_t i = 0; i < got; i++)
	{
		unsigned char c = bytes[i];

		run->output[kept + i] = c < ' ' ? ' ' : c > '~' ? '?' : c;
	}
	run->output[kept + got] = '\0';
	return true;
}

/* Ends the command, if it still runs, and all that it has started. */
void
restore_command_stop(RestoreRun *run)
{
	if (run->pid == 0)
		return;
	run->status = kill_and_reap(run->pid);
	run->pid = 0;
	dlist_delete(&run->node);
	tell_watchdog();

	/* At most a full pipe is left, unless a daemon goes on writing to it. */
	for (int i = 0; i < 256 && read_output(run); i++)
		;
	close_pipe(&run->pipe);
}

/* Has the command's shell exited?  Leaves it for kill_and_reap(). */
static bool
has_exited(const RestoreRun *run)
{
	siginfo_t	info = {0};

	return waitid(P_PID, run->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/*
 * Waits for the command for at most the given time, and returns whether it has
 * ended; if so, its status and output are set.  It can return early.  The
 * caller has to check for interrupts.
 */
bool
restore_command_wait(RestoreRun *run, int timeout_ms)
{
	int			events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;

	if (run->pid == 0 || has_exited(run))
	{
		restore_command_stop(run);
		return true;
	}
	if (read_output(run))
		return false;

	/* The end of the output wakes us, and the exit mostly follows at once. */
	if (run->pipe >= 0)
		events |= WL_SOCKET_READABLE;
	else
		timeout_ms = Min(timeout_ms, 1);
	(void) WaitLatchOrSocket(MyLatch, events, run->pipe, timeout_ms, pause_wait_event(PAUSE_RESTORE_COMMAND));
	ResetLatch(MyLatch);
	return false;
}

/* Ends all commands and removes all fetched files.  Raises no error. */
void
restore_command_clean_up(void)
{
	char		directory[MAXPGPATH];

	if (watchdog_pid == 0)
		return;
	while (!dlist_is_empty(&running))
		restore_command_stop(dlist_head_element(RestoreRun, node, &running));

	restore_command_path("", directory);
	if (access(directory, F_OK) == 0)
		(void) rmtree(directory, true);

	(void) kill_and_reap(watchdog_pid);
	watchdog_pid = 0;
	close_pipe(&watchdog_pipe);
	adopt_orphans(false);
}
