/*
 * extension.h
 *	  The version of the extension that is installed in this database.
 */
#ifndef SLOTCTL_EXTENSION_H
#define SLOTCTL_EXTENSION_H

#define EXTENSION_NAME "pg_slotctl"

/* Versions of the extension as numbers, which compare in order of release. */
#define EXTENSION_VERSION(major, minor) ((major) * 100 + (minor))
#define EXTENSION_1_0 EXTENSION_VERSION(1, 0)
#define EXTENSION_1_1 EXTENSION_VERSION(1, 1)

typedef struct InstalledExtension
{
	Oid			schema;
	int			version;
} InstalledExtension;

extern bool extension_find(InstalledExtension *extension);

#endif							/* SLOTCTL_EXTENSION_H */
