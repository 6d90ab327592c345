/*
 * slot_filter.c
 *	  The settings that list slots: synchronize_slot_names and standby_slot_names.
 *
 * A setting is a list of items separated by commas: a slot's name, alone or
 * after "name:", or a LIKE pattern after "name_like:".  synchronize_slot_names
 * also takes a plugin after "plugin:", and the word "all" for every slot.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "base/settings.h"
#include "failover/slot_filter.h"
#include "slot/slot_access.h"

#define MAX_ITEM_LENGTH 255

static const char *const prefixes[] = {
	[FILTER_NAME] = "name",
	[FILTER_NAME_LIKE] = "name_like",
	[FILTER_PLUGIN] = "plugin",
};

/* Cuts white space, and then a pair of double quotes, off both ends. */
static char *
trim(char *text)
{
	size_t		length;

	while (scanner_isspace(*text))
		text++;
	length = strlen(text);
	while (length > 0 && scanner_isspace(text[length - 1]))
		text[--length] = '\0';
	if (length < 2 || text[0] != '"' || text[length - 1] != '"')
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

/* Returns NULL, or a sentence that says what is wrong with the item. */
static const char *
parse_item(char *text, bool physical, FilterItem *item)
{
	char	   *colon = strchr(text, ':');

	if (strlen(text) > MAX_ITEM_LENGTH)
		return psprintf("An item is longer than %d bytes.", MAX_ITEM_LENGTH);
	if (!physical && pg_strcasecmp(text, "all") == 0)
		*item = (FilterItem) {FILTER_NAME_LIKE, pstrdup("%")};
	else if (colon == NULL)
		*item = (FilterItem) {FILTER_NAME, text};
	else
	{
		size_t		kind = 0;

		*colon = '\0';
		while (kind < lengthof(prefixes) && pg_strcasecmp(trim(text), prefixes[kind]) != 0)
			kind++;
		if (kind == lengthof(prefixes))
			return psprintf("\"%s\" is not one of name, name_like and plugin.", text);
		*item = (FilterItem) {(FilterKind) kind, trim(colon + 1)};
	}

	if (item->value[0] == '\0')
		return "An item is empty.";
	if (item->kind == FILTER_PLUGIN)
		return physical ? "A physical slot has no plugin." : NULL;

	for (char *c = item->value; *c != '\0'; c++)
	{
		*c = (char) pg_ascii_tolower((unsigned char) *c);
		if (item->kind == FILTER_NAME_LIKE && (*c == '%' || (*c == '\\' && c[1] == '_')))
			continue;
		if (strchr(SLOT_NAME_CHARACTERS, *c) == NULL)
			return psprintf("No slot's name can match \"%s\".", item->value);
	}
	return NULL;
}

static const char *
parse_filter(const char *setting, bool physical, List **items)
{
	char	   *rest = pstrdup(setting);

	*items = NIL;
	if (setting[strspn(setting, " \t")] == '\0')
		return NULL;
	while (rest != NULL)
	{
		FilterItem *item = palloc(sizeof(FilterItem));
		char	   *text = rest;
		const char *problem;

		rest = strchr(rest, ',');
		if (rest != NULL)
			*rest++ = '\0';
		problem = parse_item(trim(text), physical, item);
		if (problem != NULL)
			return problem;
		*items = lappend(*items, item);
	}
	return NULL;
}

static bool
check_setting(const char *setting, bool physical, const char *examples)
{
	List	   *items;
	const char *problem = parse_filter(setting, physical, &items);

	if (problem != NULL)
	{
		GUC_check_errdetail("%s", problem);
		GUC_check_errhint("List items such as %s.", examples);
	}
	return problem == NULL;
}

/* The check hook of synchronize_slot_names. */
bool
slot_filter_check(char **value, void **extra, GucSource source)
{
	return check_setting(*value, false, "orders, name_like:cdc_% or plugin:pgoutput");
}

/* The check hook of standby_slot_names. */
bool
slot_filter_check_standbys(char **value, void **extra, GucSource source)
{
	return check_setting(*value, true, "node_b or name_like:node_%");
}

/* The items of standby_slot_names, as a list of FilterItem. */
List *
slot_filter_standbys(void)
{
	List	   *items;

	(void) parse_filter(slotctl_standby_slot_names, true, &items);
	return items;
}

/* Does the item stand for a slot of this name and plugin? */
bool
slot_filter_matches(const FilterItem *item, const char *name, const char *plugin)
{
	if (item->kind == FILTER_NAME_LIKE)
		return DatumGetBool(DirectFunctionCall2Coll(textlike, C_COLLATION_OID,
													CStringGetTextDatum(name),
													CStringGetTextDatum(item->value)));
	return strcmp(item->value, item->kind == FILTER_PLUGIN ? plugin : name) == 0;
}

/* Does this server's synchronize_slot_names choose a slot? */
bool
slot_is_chosen(const char *name, const char *plugin)
{
	List	   *items;
	ListCell   *cell;

	(void) parse_filter(slotctl_synchronize_slot_names, false, &items);
	foreach(cell, items)
	{
		if (slot_filter_matches(lfirst(cell), name, plugin))
			return true;
	}
	return false;
}
