/*
 * extension.c
 *	  The version of the extension that is installed in this database.
 *
 * It need not be the library's.  A database stays at an older version until
 * ALTER EXTENSION UPDATE, and a standby gets a newer one from its primary.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "base/compat.h"
#include "base/extension.h"

static int
parse_version(const char *version)
{
	char	   *end;
	long		major = strtol(version, &end, 10);
	long		minor = *end == '.' ? strtol(end + 1, &end, 10) : -1;

	if (*end != '\0' || major < 1 || major > 99 || minor < 0 || minor > 99)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database has unknown version \"%s\" of pg_slotctl", version),
				errhint("Install the library that matches that version, and restart the server."));
	return EXTENSION_VERSION(major, minor);
}

/*
 * Fills *extension from pg_extension, or returns false if this database does
 * not have the extension.  Needs a transaction.
 */
bool
extension_find(InstalledExtension *extension)
{
	Relation	catalog = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	tuple;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(EXTENSION_NAME));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		bool		isnull;
		Datum		version = heap_getattr(tuple, Anum_pg_extension_extversion,
										   RelationGetDescr(catalog), &isnull);

		extension->schema = ((Form_pg_extension) GETSTRUCT(tuple))->extnamespace;
		extension->version = parse_version(TextDatumGetCString(version));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return HeapTupleIsValid(tuple);
}
