/*
 * slot_filter.c
 *	  Which slots synchronize_slot_names chooses.
 *
 * The setting is a list of items separated by commas: a slot's name, alone or
 * after "name:", a LIKE pattern after "name_like:", or a plugin after
 * "plugin:".  The word "all" stands for every slot.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "base/settings.h"
#include "failover/slot_filter.h"
#include "slot/slot_access.h"

#define MAX_ITEM_LENGTH 255

typedef enum FilterKind
{
	FILTER_NAME,
	FILTER_NAME_LIKE,
	FILTER_PLUGIN
} FilterKind;

static const char *const prefixes[] = {
	[FILTER_NAME] = "name",
	[FILTER_NAME_LIKE] = "name_like",
	[FILTER_PLUGIN] = "plugin",
};

typedef struct FilterItem
{
	FilterKind	kind;
	char	   *value;
} FilterItem;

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
parse_item(char *text, FilterItem *item)
{
	char	   *colon = strchr(text, ':');

	if (strlen(text) > MAX_ITEM_LENGTH)
		return psprintf("An item is longer than %d bytes.", MAX_ITEM_LENGTH);
	if (pg_strcasecmp(text, "all") == 0)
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
		return NULL;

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
parse_filter(const char *setting, List **items)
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
		problem = parse_item(trim(text), item);
		if (problem != NULL)
			return problem;
		*items = lappend(*items, item);
	}
	return NULL;
}

/* The check hook of synchronize_slot_names. */
bool
slot_filter_check(char **value, void **extra, GucSource source)
{
	List	   *items;
	const char *problem = parse_filter(*value, &items);

	if (problem != NULL)
	{
		GUC_check_errdetail("%s", problem);
		GUC_check_errhint("List items such as orders, name_like:cdc_%% or plugin:pgoutput.");
	}
	return problem == NULL;
}

static bool
item_matches(const FilterItem *item, const char *name, const char *plugin)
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

	(void) parse_filter(slotctl_synchronize_slot_names, &items);
	foreach(cell, items)
	{
		if (item_matches(lfirst(cell), name, plugin))
			return true;
	}
	return false;
}
