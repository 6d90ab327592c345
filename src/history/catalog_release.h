/*
 * catalog_release.h
 *	  Finding out whether decoding can do without some transactions' catalog rows.
 */
#ifndef SLOTCTL_CATALOG_RELEASE_H
#define SLOTCTL_CATALOG_RELEASE_H

/*
 * What is known about a run of transactions: none from needed_xmin up to, but
 * not including, checked_xmin has changed a catalog row that decoding reads.
 */
typedef struct CatalogRelease
{
	TransactionId needed_xmin;
	TransactionId checked_xmin; /* invalid if nothing is known */
	bool		temporary_rows_matter;	/* can a table's values refer to
										 * temporary objects? */
	bool		has_user_catalog;
} CatalogRelease;

extern const char *catalog_release_extend(CatalogRelease *release, TransactionId from,
										  TransactionId to);

#endif							/* SLOTCTL_CATALOG_RELEASE_H */
