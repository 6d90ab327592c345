/*
 * state_file.h
 *	  Keeping a small struct in a file across restarts.
 */
#ifndef SLOTCTL_STATE_FILE_H
#define SLOTCTL_STATE_FILE_H

extern bool state_file_read(const char *path, void *state, size_t size);
extern void state_file_write(const char *path, const void *state, size_t size, int elevel);

#endif							/* SLOTCTL_STATE_FILE_H */
