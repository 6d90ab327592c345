\set VERBOSITY sqlstate
SELECT name, boot_val, unit, context FROM pg_settings
WHERE name ~ '^slotctl\.(history_|mark_|time_map_|max_parallel_)' ORDER BY name;

SET slotctl.max_parallel_decoders = 1;
SET slotctl.max_parallel_decoders = 0;
SET slotctl.history_retention = '2h';
ALTER SYSTEM SET slotctl.mark_interval = 0;
ALTER SYSTEM SET slotctl.history_max_size = -1;
