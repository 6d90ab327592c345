/*
 * undo_constraints.h
 *	  Queries that do the work of a constraint's triggers after the fact.
 */
#ifndef SLOTCTL_UNDO_CONSTRAINTS_H
#define SLOTCTL_UNDO_CONSTRAINTS_H

#include "nodes/bitmapset.h"

/* Which rows were written, and so what may have gone wrong. */
typedef enum ConstraintSide
{
	SIDE_REFERENCING,			/* a foreign key's: new rows with no parent */
	SIDE_REFERENCED,			/* a foreign key's: old rows that lost theirs */
	SIDE_UNIQUE					/* a deferrable index's: duplicates */
} ConstraintSide;

#define CONSTRAINT_SIDES (SIDE_UNIQUE + 1)

typedef struct ConstraintCheck
{
	const char *query;			/* gives a row if the constraint is broken */
	int			sqlstate;		/* for the error in that case */
	const char *name;			/* of the constraint and its table */
	const char *detail;
} ConstraintCheck;

#define CONSTRAINT_CHECK_HINT "Choose the related tables and the later transactions too."

extern bool undo_constraint_uses(Oid constraint, ConstraintSide side, const Bitmapset *columns);
extern Oid	undo_constraint_whole(Oid constraint, ConstraintSide side);
extern Oid	undo_constraint_table(Oid constraint);
extern char *undo_constraint_preparation(Oid constraint, ConstraintSide side);
extern ConstraintCheck *undo_constraint_check(Oid constraint, ConstraintSide side);
extern int	push_checking_settings(void);

#endif							/* SLOTCTL_UNDO_CONSTRAINTS_H */
