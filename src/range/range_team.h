/*
 * range_team.h
 *	  In the leader: the workers that decode a range, and their queues.
 */
#ifndef SLOTCTL_RANGE_TEAM_H
#define SLOTCTL_RANGE_TEAM_H

#include "lib/stringinfo.h"
#include "postmaster/bgworker.h"
#include "storage/shm_mq.h"

#include "range/range_budget.h"

/* All that the workers are told, but for where to start. */
typedef struct TeamOrders
{
	RangeJob	job;
	char	   *arguments;
	char	   *settings;
	Size		settings_size;
} TeamOrders;

typedef struct Decoder
{
	BackgroundWorkerHandle *handle;
	shm_mq_handle *rows;
	shm_mq_handle *reports;		/* NULL once the worker has exited */
	BatchHeader batch;
	const char *next;			/* what is left of the batch */
	const char *end;
} Decoder;

typedef struct RangeTeam
{
	MemoryContext context;
	dsm_segment *segment;
	RangeShared *shared;
	int			count;
	Decoder		decoders[MAX_DECODERS];
} RangeTeam;

extern RangeTeam *range_team_start(const TeamOrders *orders, XLogRecPtr start, RangeGrant grant);
extern DecoderState range_team_receive(RangeTeam *team, Decoder *decoder);
extern void range_team_end(RangeTeam *team);

#endif							/* SLOTCTL_RANGE_TEAM_H */
