/*
 * archive_check.h
 *	  Trying slotctl.restore_command before anyone needs it.
 */
#ifndef SLOTCTL_ARCHIVE_CHECK_H
#define SLOTCTL_ARCHIVE_CHECK_H

#include "access/xlogdefs.h"

#include "base/compat.h"

extern void archive_check_tick(XLogRecPtr horizon);
extern void archive_check_soon(void);
extern PGDLLEXPORT void slotctl_archive_check_main(Datum argument);

#endif							/* SLOTCTL_ARCHIVE_CHECK_H */
