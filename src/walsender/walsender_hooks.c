/*
 * walsender_hooks.c
 *	  Standing between the server and its consumers around a failover.
 *
 * A connection passes promotion.c when it has been authenticated.  A logical
 * walsender then passes divergence.c when it begins to stream, and standby_wait.c
 * with each message.  It has no hooks, so its connection's methods are wrapped.
 */
#include "postgres.h"

#include "libpq/auth.h"
#include "libpq/libpq.h"
#include "replication/slot.h"
#include "replication/walsender.h"

#include "failover/promotion.h"
#include "walsender/divergence.h"
#include "walsender/standby_wait.h"
#include "walsender/walsender_hooks.h"

/* The message with which streaming begins. */
#define COPY_BOTH_RESPONSE 'W'

static ClientAuthentication_hook_type next_authentication_hook;
static const PQcommMethods *plain_methods;
static PQcommMethods gated_methods;

static bool
is_decoding(void)
{
	return MyReplicationSlot != NULL && SlotIsLogical(MyReplicationSlot);
}

static int
gated_putmessage(char type, const char *message, size_t length)
{
	if (type == COPY_BOTH_RESPONSE && is_decoding())
		divergence_check();
	return plain_methods->putmessage(type, message, length);
}

static void
gated_putmessage_noblock(char type, const char *message, size_t length)
{
	if (type == COPY_DATA && is_decoding())
		standby_wait_before_message(message, length);
	plain_methods->putmessage_noblock(type, message, length);
}

static void
on_authentication(Port *port, int status)
{
	if (next_authentication_hook != NULL)
		next_authentication_hook(port, status);
	if (status != STATUS_OK || (am_walsender && !am_db_walsender))
		return;

	promotion_check_wait();
	if (am_db_walsender)
	{
		plain_methods = PqCommMethods;
		gated_methods = *plain_methods;
		gated_methods.putmessage = gated_putmessage;
		gated_methods.putmessage_noblock = gated_putmessage_noblock;
		PqCommMethods = &gated_methods;
	}
}

void
walsender_hooks_install(void)
{
	next_authentication_hook = ClientAuthentication_hook;
	ClientAuthentication_hook = on_authentication;
}
