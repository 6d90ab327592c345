MODULE_big = pg_slotctl
PGFILEDESC = "pg_slotctl - exact logical replication slots in the past"

# The directory of this file, which is not the current one in a VPATH build.
here := $(dir $(firstword $(MAKEFILE_LIST)))

OBJS = pg_slotctl.o $(patsubst $(here)%.c,%.o,$(sort $(wildcard $(here)src/*.c)))

EXTENSION = pg_slotctl
DATA = pg_slotctl--1.0.sql

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard $(here)src/*.h)
