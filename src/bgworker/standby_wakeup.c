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

/*
 * Makes each standby run a cycle in this database.  Call it after the commit
 * that they should look at; both are flushed on return.
 */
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
 * Has AcceptInvalidationMessages() call the listener with the OID of each
 * database that was woken, or with InvalidOid if wake-ups may have been lost.
 * The listener must ignore OIDs that are not those of databases.
 */
void
standby_wakeup_listen(WakeupListener listener)
{
	the_listener = listener;
	CacheRegisterRelcacheCallback(on_invalidation, (Datum) 0);
}
