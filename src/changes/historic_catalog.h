/*
 * historic_catalog.h
 *	  A table's definition as a given snapshot shows it.
 */
#ifndef SLOTCTL_HISTORIC_CATALOG_H
#define SLOTCTL_HISTORIC_CATALOG_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

typedef struct TableVersion
{
	NameData	schema;
	NameData	name;
	Oid			file_number;
	Oid			toast_table;
	bool		is_partition;
	bool		is_logged;
	bool		logs_old_row;
	uint64		properties;		/* a hash of what else pg_class defines */
} TableVersion;

extern bool historic_catalog_read(TableVersion *version, Oid relid, Snapshot snapshot);
extern Oid	historic_catalog_read_file(TableVersion *version, Oid tablespace, Oid file_number);
extern Oid	historic_catalog_toast_file(const TableVersion *version);
extern uint64 historic_catalog_parts(Oid relid, Snapshot snapshot);
extern List *historic_catalog_parents(Oid relid, Snapshot snapshot);
extern char *historic_catalog_root(Oid relid, Snapshot snapshot);

#endif							/* SLOTCTL_HISTORIC_CATALOG_H */
