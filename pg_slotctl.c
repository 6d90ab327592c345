/*
 * pg_slotctl.c
 *	  Exact logical replication slots in the past and across failover.
 *
 * This file loads the module and defines its settings; the rest is in src/.
 * The words used throughout:
 *
 * position	 A cut in commit order.  A transaction is after a position if its
 *			 commit record starts at or after that LSN.
 * range	 The transactions after one position and not after another.
 * exact	 What an ordinary slot that existed all along would have given.
 * refusal	 The sentences that say why an answer could not be exact.
 * mark		 A running-transactions record, and its row in txn_lsn_time.
 * keeper	 The slot that holds WAL and catalog rows for a database's past.
 * horizon	 The oldest mark, and the oldest xmin, that the keeper holds.
 * window	 The positions that the marks and the keeper can serve.
 * cycle	 One visit of a background worker to a database.
 *
 * CONTRIBUTING.md has a map of the folders.
 */
#include "postgres.h"

#include "fmgr.h"
#include "postmaster/bgworker.h"
#include "replication/output_plugin.h"

#include "base/checks.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "base/shmem.h"
#include "bgworker/activity.h"
#include "bgworker/launcher.h"
#include "bgworker/startup_cleanup.h"
#include "failover/promotion.h"
#include "failover/slot_filter.h"
#include "failover/slot_problems.h"
#include "funcs/server_funcs.h"
#include "history/event_queue.h"
#include "history/keeper.h"
#include "history/slot_watch.h"
#include "history/store_refresh.h"
#include "history/worker_requests.h"
#include "range/range_shm.h"
#include "slot/slot_access.h"
#include "slot/slot_archive.h"
#include "wal/restore_command.h"
#include "walsender/plugin_wrapper.h"
#include "walsender/walsender_hooks.h"

PG_MODULE_MAGIC;

int			slotctl_history_retention = 60 * 60;
int			slotctl_history_max_size = 4 * 1024;
int			slotctl_history_max_catalog_size = 1024;
int			slotctl_mark_interval = 10 * 1000;
int			slotctl_mark_distance = 16 * 1024;
int			slotctl_time_map_retention = 30 * 24 * 60 * 60;
char	   *slotctl_synchronize_slot_names;
char	   *slotctl_standby_slot_names;
int			slotctl_standby_slots_min_confirmed = -1;
int			slotctl_on_diverged_consumer = DIVERGED_ERROR;
int			slotctl_on_earlier_start = EARLIER_START_WARNING;
int			slotctl_max_parallel_decoders = 2;
int			slotctl_decoder_idle_timeout = 60 * 1000;
char	   *slotctl_restore_command;
int			slotctl_restore_prefetch = 4;

static const struct config_enum_entry diverged_actions[] = {
	{"error", DIVERGED_ERROR, false},
	{"warning", DIVERGED_WARNING, false},
	{NULL, 0, false}
};

static const struct config_enum_entry earlier_start_actions[] = {
	{"forward", EARLIER_START_FORWARD, false},
	{"warning", EARLIER_START_WARNING, false},
	{"error", EARLIER_START_ERROR, false},
	{"rewind", EARLIER_START_REWIND, false},
	{NULL, 0, false}
};

static const ShmemArea *const shmem_areas[] = {
	&slot_archive_area,
	&worker_requests_area, &promotion_check_area, &slot_problems_area, &activity_area,
	&progress_area,
	&event_queue_area, &slot_watch_area
};

/* The variable's initial value is the default. */
static void
define_integer(const char *name, const char *description, int *variable, int min, int unit)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, min, INT_MAX,
							PGC_SIGHUP, unit, NULL, NULL, NULL);
}

static void
define_settings(void)
{
	define_integer("slotctl.history_retention", "How far back positions stay usable.",
				   &slotctl_history_retention, 0, GUC_UNIT_S);
	define_integer("slotctl.history_max_size", "The most WAL that is held for history.",
				   &slotctl_history_max_size, 1, GUC_UNIT_MB);
	define_integer("slotctl.history_max_catalog_size", "The most space in dead catalog rows that is held for history.",
				   &slotctl_history_max_catalog_size, 1, GUC_UNIT_MB);
	define_integer("slotctl.mark_interval", "The longest time between marks while others write.",
				   &slotctl_mark_interval, 10, GUC_UNIT_MS);
	define_integer("slotctl.mark_distance", "The most WAL between marks.",
				   &slotctl_mark_distance, 16, GUC_UNIT_KB);
	define_integer("slotctl.time_map_retention", "How long marks outlive the window.",
				   &slotctl_time_map_retention, 0, GUC_UNIT_S);
	define_integer("slotctl.standby_slots_min_confirmed",
				   "How many of standby_slot_names must have flushed a commit; -1 for all.",
				   &slotctl_standby_slots_min_confirmed, -1, 0);

	DefineCustomStringVariable("slotctl.synchronize_slot_names",
							   "Which slots standbys synchronize.", NULL,
							   &slotctl_synchronize_slot_names, "name_like:%",
							   PGC_SIGHUP, GUC_LIST_INPUT, slot_filter_check, NULL, NULL);
	DefineCustomStringVariable("slotctl.standby_slot_names",
							   "Physical slots that must have flushed a commit before consumers get it.",
							   NULL, &slotctl_standby_slot_names, "",
							   PGC_SIGHUP, GUC_LIST_INPUT, slot_filter_check_standbys,
							   walsender_hooks_assign_standbys, NULL);
	DefineCustomEnumVariable("slotctl.on_diverged_consumer",
							 "What a consumer gets that has read past the switchpoint of a promotion.",
							 NULL, &slotctl_on_diverged_consumer, DIVERGED_ERROR, diverged_actions,
							 PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("slotctl.on_earlier_start",
							 "What a consumer gets that asks to start before its slot's position.",
							 NULL, &slotctl_on_earlier_start, EARLIER_START_WARNING, earlier_start_actions,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("slotctl.max_parallel_decoders",
							"How many workers may decode one range.", NULL,
							&slotctl_max_parallel_decoders, slotctl_max_parallel_decoders,
							1, MAX_DECODERS, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("slotctl.decoder_idle_timeout",
							"How long a range that is not being read keeps its workers and WAL.", NULL,
							&slotctl_decoder_idle_timeout, slotctl_decoder_idle_timeout,
							100, INT_MAX, PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomStringVariable("slotctl.restore_command",
							   "The shell command that fetches a WAL segment from the archive.", NULL,
							   &slotctl_restore_command, "",
							   PGC_SIGHUP, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
	DefineCustomIntVariable("slotctl.restore_prefetch",
							"How many WAL segments a reader fetches ahead from the archive.", NULL,
							&slotctl_restore_prefetch, slotctl_restore_prefetch,
							0, MAX_RESTORE_PREFETCH, PGC_SIGHUP, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("slotctl");
}

static void
warn_of_abandoned_keeper(void)
{
	const ReplicationSlot *keeper = keeper_read(MyDatabaseId);

	if (keeper != NULL && slot_is_usable(keeper))
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" holds WAL without limit", NameStr(keeper->data.name)),
				errdetail("pg_slotctl is no longer preloaded, so nothing moves it."),
				errhint("Add pg_slotctl to shared_preload_libraries and restart, or run slotctl.disable_history()."));
}

void
_PG_init(void)
{
	define_settings();
	if (!process_shared_preload_libraries_in_progress)
	{
		if (OidIsValid(MyDatabaseId) && MyBgworkerEntry == NULL)
			warn_of_abandoned_keeper();
		return;
	}

	if (!check_server_release(WARNING))
		return;

	shmem_install(shmem_areas, lengthof(shmem_areas));
	store_refresh_install();
	startup_cleanup_install();
	walsender_hooks_install();
	slot_watch_install();
	server_funcs_install();
	if (worker_requests_can_be_served())
		launcher_install();
}

/*
 * The server comes here for another plugin through a link: see plugin_links.c.
 * Our own slots name this library as their plugin, but are not for reading.
 */
void
_PG_output_plugin_init(OutputPluginCallbacks *callbacks)
{
	if (plugin_wrapper_init(callbacks))
		return;
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot decode with plugin \"%s\"", OWN_PLUGIN),
			errdetail("That name only marks the slots that hold history."),
			errhint("Use slotctl.decode() or slotctl.create_slot() with another plugin."));
}
