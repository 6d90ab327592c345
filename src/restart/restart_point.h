/*
 * restart_point.h
 *	  Planning, reserving and verifying the point where decoding restarts.
 */
#ifndef SLOTCTL_RESTART_POINT_H
#define SLOTCTL_RESTART_POINT_H

#include "replication/slot.h"

#include "restart/proof_scope.h"
#include "restart/restart_plan.h"

/* May the slot become archive-backed?  See slot/slot_archive.c. */
typedef enum ArchiveUse
{
	ARCHIVE_NEVER,
	ARCHIVE_IF_NEEDED,			/* if its WAL cannot be reserved */
	ARCHIVE_ALWAYS				/* it is already, and reserves no WAL */
} ArchiveUse;

typedef struct RestartRequest
{
	XLogRecPtr	position;
	XLogRecPtr	end;			/* of a range; InvalidXLogRecPtr for a slot */
	const ProofScope *scope;	/* NULL unless the range is one of changes() */
	ArchiveUse	archive;		/* for a slot; a range just reads the archive */
	bool		cheap_only;		/* do not try verify_wal() */
	bool		trust_horizon;	/* outside recovery too: see
								 * verify_on_standby() */
	bool		force;			/* go on unproven, with a warning */
} RestartRequest;

typedef struct RestartPoint
{
	const char *refusal;		/* a sentence, or NULL if the rest is valid */
	RestartPlan plan;
	bool		in_archive;		/* its WAL has not been reserved */
	TransactionId catalog_xmin; /* for a slot that restarts there */
	ProofLimits limits;			/* which the decoder must keep to */
} RestartPoint;

extern RestartPoint restart_point_find(const RestartRequest *target);
extern XLogRecPtr restart_point_first_position(XLogRecPtr from, XLogRecPtr end);
extern char *restart_point_hint(XLogRecPtr from, XLogRecPtr end);
extern void restart_point_refuse(const RestartRequest *target, const char *refusal);
extern void require_logical_wal(void);
extern void require_decoding(void);

#endif							/* SLOTCTL_RESTART_POINT_H */
