/*
 * temp_file.h
 *	  Unbuffered access to a temporary file, whole or with an error.
 */
#ifndef SLOTCTL_TEMP_FILE_H
#define SLOTCTL_TEMP_FILE_H

#include "storage/fd.h"

extern void temp_file_write(File file, off_t offset, void *data, int size);
extern void temp_file_read(File file, off_t offset, void *data, int size);
extern void temp_file_truncate(File file, off_t size);

#endif							/* SLOTCTL_TEMP_FILE_H */
