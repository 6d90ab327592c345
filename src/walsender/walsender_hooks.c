/*
 * walsender_hooks.c
 *	  Where the extension gets control in a logical walsender.
 *
 * A walsender has no hooks of its own, so the methods by which it talks to its
 * client are wrapped, and the messages that it sends tell what it is about to
 * do.  README.md shows the way of a connection through them.
 *
 * Two of the methods are called for every row, where even an empty wrapper costs
 * half a percent.  Those wrappers remove themselves when they find no work, and
 * are put back when there may be some.
 *
 * A physical walsender can drop a logical slot too, so the ends of its commands
 * are watched, and nothing else.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/auth.h"
#include "libpq/libpq.h"
#include "parser/analyze.h"
#include "replication/slot.h"
#include "replication/walsender.h"
#include "storage/ipc.h"

#include "base/compat.h"
#include "base/settings.h"
#include "history/slot_watch.h"
#include "walsender/archive_stream.h"
#include "walsender/divergence.h"
#include "walsender/plugin_links.h"
#include "walsender/plugin_wrapper.h"
#include "walsender/reader_checks.h"
#include "walsender/standby_wait.h"
#include "walsender/stream_start.h"
#include "walsender/walsender_client.h"
#include "walsender/walsender_hooks.h"

/* Types of message from the server to the client. */
#define READY_FOR_QUERY 'Z'
#define COMMAND_COMPLETE 'C'
#define COPY_BOTH_RESPONSE 'W'

static ClientAuthentication_hook_type next_authentication_hook;
static post_parse_analyze_hook_type next_parse_hook;
static const PQcommMethods *server_methods;
static PQcommMethods wrapped_methods;

static bool
is_decoding(void)
{
	return MyReplicationSlot != NULL && SlotIsLogical(MyReplicationSlot);
}

/*
 * No stream can begin in a transaction block.  One can follow a snapshot's
 * export, whose transaction the next command ends.
 */
static void
before_next_command(void)
{
	plugin_wrapper_reset();
	archive_stream_end();
	if (!IsTransactionOrTransactionBlock())
		reader_check_connection();
	if (!IsTransactionBlock())
		plugin_links_enable();
}

static void
wrapped_putmessage_noblock(char type, const char *message, size_t length)
{
	if (slotctl_standby_slot_names[0] == '\0')
		wrapped_methods.putmessage_noblock = server_methods->putmessage_noblock;
	else if (type == COPY_DATA && is_decoding())
		standby_wait_before_message(message, length);
	server_methods->putmessage_noblock(type, message, length);
}

static int
wrapped_flush_if_writable(void)
{
	if (is_decoding() && !reader_check_progress())
		wrapped_methods.flush_if_writable = server_methods->flush_if_writable;
	return server_methods->flush_if_writable();
}

static int
wrapped_putmessage(char type, const char *message, size_t length)
{
	if (type == READY_FOR_QUERY && am_db_walsender)
		before_next_command();
	else if (type == COMMAND_COMPLETE)
		slot_watch_command_end(message);
	else if (type == COPY_BOTH_RESPONSE && am_db_walsender && is_decoding())
	{
		if (!plugin_wrapper_is_active())
			stream_start_unwrapped();
		wrapped_methods.flush_if_writable = wrapped_flush_if_writable;
	}
	return server_methods->putmessage(type, message, length);
}

/* The assign hook of slotctl.standby_slot_names. */
void
walsender_hooks_assign_standbys(const char *names, void *extra)
{
	if (am_db_walsender)
		wrapped_methods.putmessage_noblock = wrapped_putmessage_noblock;
}

static void
on_sql_statement(ParseState *state, Query *query, JumbleState *jumble)
{
	plugin_links_disable();
	if (next_parse_hook != NULL)
		next_parse_hook(state, query, jumble);
}

/*
 * A walsender that finds its client gone exits at once, without the flush at
 * which we check the client's last replies.  So check them here, while the slot
 * is still acquired.  If the check raises an error, that becomes FATAL and the
 * exit goes on.
 *
 * An exit that an error has caused is skipped: it may be unsafe to take locks.
 */
static void
on_exit_walsender(int code, Datum argument)
{
	if (code == 0 && is_decoding())
		(void) divergence_check_confirmation();
}

static void
wrap_connection(void)
{
	server_methods = PqCommMethods;
	wrapped_methods = *server_methods;
	wrapped_methods.putmessage = wrapped_putmessage;
	PqCommMethods = &wrapped_methods;
	if (!am_db_walsender)
		return;

	wrapped_methods.putmessage_noblock = wrapped_putmessage_noblock;
	next_parse_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = on_sql_statement;
	before_shmem_exit(on_exit_walsender, (Datum) 0);
}

static void
on_authentication(Port *port, int status)
{
	if (next_authentication_hook != NULL)
		next_authentication_hook(port, status);
	if (status == STATUS_OK && am_walsender)
		wrap_connection();
}

/* For the postmaster, while it preloads the library. */
void
walsender_hooks_install(void)
{
	plugin_links_install();
	next_authentication_hook = ClientAuthentication_hook;
	ClientAuthentication_hook = on_authentication;
}
