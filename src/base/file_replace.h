/*
 * file_replace.h
 *	  Giving a small file new contents in one step.
 */
#ifndef SLOTCTL_FILE_REPLACE_H
#define SLOTCTL_FILE_REPLACE_H

extern bool file_replace(const char *path, const void *data, size_t size, bool durable);

#endif							/* SLOTCTL_FILE_REPLACE_H */
