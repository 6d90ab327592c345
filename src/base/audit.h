/*
 * audit.h
 *	  The server log's record of the calls that change something.
 */
#ifndef SLOTCTL_AUDIT_H
#define SLOTCTL_AUDIT_H

extern void audit_log(const char *format,...) pg_attribute_printf(1, 2);

#endif							/* SLOTCTL_AUDIT_H */
