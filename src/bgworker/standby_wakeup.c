/*
 * standby_wakeup.c
 *	  How a primary wakes the launchers of its standbys.
 *
 * A launcher is connected to no database, so it cannot see a new mark, and
 * starting a worker in each database to look would cost more than all the
 * rest.  But replay hands cache invalidations to every process.  The primary
 * logs one for a shared relation with the database's OID, which elsewhere at
 * most makes a cache entry be read again.  Decoding ignores the record.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "storage/standby.h"
#include "utils/inval.h"

#include "bgworker/standby_wakeup.h"

static WakeupListener the_listener;

/* To be called after the commit that standbys should look at.  Flushes both. */
void
standby_wakeup_send(void)
{
	SharedInvalidationMessage message;

	memset(&message, 0, sizeof(message));
	message.rc.id = SHAREDINVALRELCACHE_ID;
	message.rc.dbId = InvalidOid;
	message.rc.relId = MyDatabaseId;
	LogStandbyInvalidations(1, &message, false);
	XLogFlush(XactLastRecEnd);
}

static void
on_invalidation(Datum argument, Oid relid)
{
	the_listener(relid);
}

/*
 * AcceptInvalidationMessages() will call the listener with the database, with
 * InvalidOid if rings may have been lost, and at times with some other OID.
 */
void
standby_wakeup_listen(WakeupListener listener)
{
	the_listener = listener;
	CacheRegisterRelcacheCallback(on_invalidation, (Datum) 0);
}
