/*
 * proof_scope.h
 *	  Limiting the proof from the WAL to the tables that a range asks for.
 */
#ifndef SLOTCTL_PROOF_SCOPE_H
#define SLOTCTL_PROOF_SCOPE_H

#include "base/compat.h"
#include "restart/catalog_inval.h"

/* A table that the range asks for, as the caller has found it by name. */
typedef struct ScopeTable
{
	Oid			relid;
	NameData	schema;
	NameData	name;
} ScopeTable;

/* What a range makes of the DDL on its tables, which the WAL alone cannot prove. */
typedef enum DdlUse
{
	DDL_USE_NONE,
	DDL_USE_REPORTS,			/* its other rows are exact, so it warns */
	DDL_USE_DEPENDS				/* its other rows need that, so it is refused */
} DdlUse;

/*
 * What a range of changes() needs.  It has no pointers, so it can be copied.
 * Where a scope is NULL, everything that an output plugin may read is needed.
 */
typedef struct ProofScope
{
	DdlUse		ddl;
	bool		wants_numbers;	/* does it report the numbers of changes? */
	int			ntables;		/* 0 for all tables */
	ScopeTable	tables[FLEXIBLE_ARRAY_MEMBER];
} ProofScope;

#define proof_scope_size(ntables) (offsetof(ProofScope, tables) + (ntables) * sizeof(ScopeTable))

/* What a decoder may do with the changes to a file. */
typedef enum FileProof
{
	FILE_PROVEN,				/* decode them */
	FILE_UNPROVEN_TABLE,		/* drop them, and count them as changes */
	FILE_UNPROVEN_OTHER			/* drop them; a plugin would not see them */
} FileProof;

/* The tables, and their files, to which a proof is limited. */
typedef struct ProvenSet ProvenSet;

/* What a proof leaves out.  All zeroes if it leaves out nothing. */
typedef struct ProofLimits
{
	ProvenSet  *proven;			/* NULL for all tables */
	XLogRecPtr	unproven_ddl;	/* a commit whose DDL may be misreported */
	XLogRecPtr	unproven_numbers;	/* one whose changes may be misnumbered */
} ProofLimits;

extern void proof_limits_report(const ProofLimits *limits);
extern ProvenSet *proven_set_create(const ProofScope *scope, MemoryContext context);
extern bool proven_set_is_complete(ProvenSet *set, CatalogInvalLog *log, XLogRecPtr position);
extern bool proven_set_has_old_files(const ProvenSet *set, CatalogInvalLog *log, XLogRecPtr position);
extern void proven_set_leave_out(ProvenSet *set, Oid tablespace, Oid file_number, FileProof proof);
extern bool proven_set_has_table(const ProvenSet *set, Oid relid);
extern bool proven_set_has_truncate(const ProvenSet *set, XLogReaderState *record);
extern FileProof proven_set_file(const ProvenSet *set, Oid tablespace, Oid file_number);

#endif							/* SLOTCTL_PROOF_SCOPE_H */
