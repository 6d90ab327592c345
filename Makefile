MODULE_big = pg_slotctl
PGFILEDESC = "pg_slotctl - exact logical replication slots in the past"

# The directory of this file, which is not the current one in a VPATH build.
here := $(dir $(firstword $(MAKEFILE_LIST)))

OBJS = pg_slotctl.o $(patsubst $(here)%.c,%.o,$(sort $(wildcard $(here)src/*/*.c)))
PG_CPPFLAGS = -I$(here)src
PG_CFLAGS = -fvisibility=hidden

EXTENSION = pg_slotctl
DATA = pg_slotctl--1.0.sql pg_slotctl--1.0--1.1.sql

REGRESS = $(basename $(notdir $(sort $(wildcard $(here)sql/*.sql))))
REGRESS_OPTS = --load-extension=pg_slotctl --encoding=UTF8 --no-locale
TAP_TESTS = 1
EXTRA_CLEAN = build

# Each file in scripts/ is a goal: "make test" runs scripts/test.  These find
# or install a server themselves, so they must work where PGXS is missing.
scripts := $(filter-out lib,$(notdir $(wildcard $(here)scripts/*)))

ifneq ($(filter-out $(scripts),$(or $(MAKECMDGOALS),all)),)
PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error could not find PGXS: install the server's development package, or set PG_CONFIG)
endif
include $(PGXS)

PG_PROVE_FLAGS += -I t/lib

ifneq ($(autodepend),yes)
$(OBJS) $(OBJS:.o=.bc): $(wildcard $(here)src/*/*.h)
endif

# A VPATH build starts without the folders of src/.
$(OBJS) $(OBJS:.o=.bc): | object-directory
.PHONY: object-directory
object-directory:
	@$(MKDIR_P) $(sort $(dir $(OBJS)))
endif

.PHONY: $(scripts)
$(scripts):
	@$(here)scripts/$@
