/*
 * plugin_wrapper.c
 *	  Standing in for a slot's output plugin while a stream starts.
 *
 * A plugin's startup callback is the only code of an extension that runs with
 * the options of START_REPLICATION and the decoding context in hand, before any
 * WAL is read.  So that callback is replaced, and no other: rows go from the
 * server to the real plugin as they always do.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "fmgr.h"

#include "walsender/plugin_links.h"
#include "walsender/plugin_wrapper.h"
#include "walsender/stream_start.h"

static LogicalDecodeStartupCB plugin_startup;
static bool is_active = false;

/* Removes our options from the context's list. */
static RestartOption
take_restart_option(LogicalDecodingContext *context)
{
	RestartOption option = {0};
	List	   *others = NIL;
	ListCell   *cell;

	foreach(cell, context->output_plugin_options)
	{
		DefElem    *element = lfirst_node(DefElem, cell);

		if (restart_option_is_named(element->defname))
			restart_option_set(&option, element->defname,
							   element->arg != NULL ? defGetString(element) : NULL);
		else
			others = lappend(others, element);
	}
	context->output_plugin_options = others;
	return option;
}

/* The plugin goes first, so that the slot stays put if it rejects an option. */
static void
wrapped_startup(LogicalDecodingContext *context, OutputPluginOptions *options, bool is_init)
{
	RestartOption option = take_restart_option(context);

	if (plugin_startup != NULL)
		plugin_startup(context, options, is_init);

	/*
	 * A new slot's snapshot may be exported, and then it is too late for
	 * this.
	 */
	if (is_init)
		plugin_links_enable();
	else
		stream_start(context, &option);
}

/*
 * Fills in the callbacks of the acquired slot's real plugin, with its startup
 * wrapped.  Returns false if the server has not come here through a link.
 */
bool
plugin_wrapper_init(OutputPluginCallbacks *callbacks)
{
	LogicalOutputPluginInit init;

	if (!plugin_links_are_enabled())
		return false;
	plugin_links_disable();
	init = (LogicalOutputPluginInit)
		load_external_function(NameStr(MyReplicationSlot->data.plugin), "_PG_output_plugin_init",
							   true, NULL);
	init(callbacks);
	plugin_startup = callbacks->startup_cb;
	callbacks->startup_cb = wrapped_startup;
	is_active = true;
	return true;
}

/* Has the current command loaded its plugin through the wrapper? */
bool
plugin_wrapper_is_active(void)
{
	return is_active;
}

/* To be called between commands. */
void
plugin_wrapper_reset(void)
{
	is_active = false;
}
