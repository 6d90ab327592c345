/*
 * reader_checks.h
 *	  What every reader of a slot must pass.
 */
#ifndef SLOTCTL_READER_CHECKS_H
#define SLOTCTL_READER_CHECKS_H

#include "access/xlogdefs.h"

extern void reader_check_connection(void);
extern void reader_check_stream(XLogRecPtr offset);
extern bool reader_check_progress(void);

extern void reader_check_function(Oid function);
extern void reader_check_call(const char *slot_name);
extern void reader_check_call_offset(XLogRecPtr offset);
extern void reader_note_consumed(const char *slot_name);

#endif							/* SLOTCTL_READER_CHECKS_H */
