/*
 * undo_spool.h
 *	  A list of byte strings that spills to a file and is read in either direction.
 */
#ifndef SLOTCTL_UNDO_SPOOL_H
#define SLOTCTL_UNDO_SPOOL_H

typedef struct UndoSpool UndoSpool;

typedef enum SpoolOrder
{
	SPOOL_FORWARD,
	SPOOL_BACKWARD,
	SPOOL_BACKWARD_BY_RUNS		/* but long runs of one tag go forward */
} SpoolOrder;

extern UndoSpool *undo_spool_create(void);
extern void undo_spool_append(UndoSpool *spool, const void *data, int length, Oid tag);
extern void undo_spool_rewind(UndoSpool *spool, SpoolOrder order, bool is_last);
extern const void *undo_spool_next(UndoSpool *spool);
extern void undo_spool_free(UndoSpool *spool);

#endif							/* SLOTCTL_UNDO_SPOOL_H */
