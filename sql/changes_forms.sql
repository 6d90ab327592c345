-- Numbers, times and strings come out just as the server itself writes them.
SELECT slotctl.mark() AS start \gset
SELECT setseed(0.5);
SET DateStyle = ISO;
SET TimeZone = UTC;

CREATE TABLE forms (id serial, i int8, n numeric, t timestamp, z timestamptz, s text);

-- Every length of number, with zeros at either end and in the middle.
INSERT INTO forms (i)
SELECT sign * (10::numeric ^ power + near)
FROM unnest('{-1, 1}'::int[]) sign, generate_series(0, 18) power, generate_series(-1, 1) near
UNION ALL VALUES (-9223372036854775808), (9223372036854775807);
INSERT INTO forms (n)
SELECT round(digits * ('1e' || power)::numeric, scale)
FROM unnest('{0, 1, -7, 12345678.9, -100000001}'::numeric[]) digits,
     unnest('{-300, -64, -33, -9, -5, -4, -1, 0, 1, 3, 4, 27, 31, 36, 40, 255, 300}'::int[]) power,
     unnest('{0, 1, 3, 4, 5, 37, 38, 39, 63, 64}'::int[]) scale
UNION ALL SELECT unnest('{NaN, Infinity, -Infinity}'::numeric[]);

-- All ages, the years of most zone changes, and the edges of days and of summer time.
INSERT INTO forms (t, z)
SELECT t, t FROM (
  SELECT timestamp '0200-01-01 BC' + random() * interval '4000000 days' FROM generate_series(1, 500)
  UNION ALL
  SELECT date_trunc(unit, timestamp '1880-01-01' + random() * interval '60000 days')
  FROM unnest('{day, second, millisecond, microsecond}'::text[]) unit, generate_series(1, 200)
  UNION ALL
  SELECT edge + near * interval '1 microsecond'
  FROM unnest('{2000-01-01, 1970-01-01, 2024-02-29, 1999-04-04 07:00, 2024-11-03 06:00,
                9999-12-31 23:00, 1000-01-01, infinity, -infinity}'::timestamp[]) edge,
       generate_series(-1, 1) near) times(t);

-- A byte that needs an escape, at each place in strings of each length.
INSERT INTO forms (s)
SELECT overlay(repeat('x', length) PLACING special FROM place)
FROM unnest(ARRAY['''', '\', E'\n', E'\r', E'\t']) special, generate_series(1, 25) length,
     generate_series(1, length) place;

CREATE FUNCTION literal(value text) RETURNS text LANGUAGE sql AS $$
  SELECT CASE WHEN value IS NULL THEN 'NULL' WHEN value ~ '[\\\n\r]' THEN 'E' ELSE '' END ||
    coalesce('''' || replace(replace(replace(replace(value, '\', '\\'), '''', ''''''),
                                     E'\n', '\n'), E'\r', '\r') || '''', '')
$$;

SELECT count(*) AS compared,
       count(*) FILTER (WHERE redo_sql <>
         format('INSERT INTO public.forms (id, i, n, t, z, s) VALUES (%s, %s, %s, %s, %s, %s);',
                id, coalesce(i::text, 'NULL'), literal(n::text), literal(t::text),
                literal(z::text), literal(s))) AS different
FROM slotctl.changes(:'start') JOIN forms ON id = (new_row->'id')::int;

-- Equal as jsonb and as text, and with the same hash.
CREATE FUNCTION different_json(start pg_lsn, zone text) RETURNS bigint LANGUAGE sql AS $$
  SELECT set_config('TimeZone', zone, true);
  SELECT count(*) FILTER (WHERE new_row IS DISTINCT FROM to_jsonb(forms) OR
                          new_row::text <> to_jsonb(forms)::text OR
                          jsonb_hash(new_row) <> jsonb_hash(to_jsonb(forms)))
  FROM forms LEFT JOIN slotctl.changes(start) ON id = (new_row->'id')::int
$$;

SELECT zone, different_json(:'start', zone)
FROM unnest('{UTC, America/New_York, Asia/Kathmandu, America/St_Johns, Europe/Dublin,
              Pacific/Apia, Antarctica/Troll, ABC-5:45DEF, -3.5, XYZ+100}'::text[]) zone;

DROP FUNCTION literal, different_json;
DROP TABLE forms;
