-- The workload, made once in each of two schemas.  It is the same in both.
CREATE TABLE orders (
	id bigint PRIMARY KEY,
	customer int NOT NULL,
	status text NOT NULL,
	amount numeric(12, 2),
	placed_at timestamptz,
	paid bool,
	address text
);
CREATE TABLE refunds (LIKE orders INCLUDING ALL);

-- Transaction n makes 100 changes.  It inserts 50 orders and a refund, and
-- updates 35 and deletes 14 of the orders of an earlier transaction.
CREATE PROCEDURE trade(first int, last int, distance int) LANGUAGE plpgsql AS $$
DECLARE
	earlier bigint;
BEGIN
	FOR n IN first .. last LOOP
		INSERT INTO orders
		SELECT g, g * 7919 % 100000, 'new', g * 31 % 100000 * 0.01,
			to_timestamp(1700000000 + g * 0.125::float8), false,
			g % 997 || ' Long Meadow Road, Flat ' || g % 89 || ', Springfield, North Province'
		FROM generate_series(50::bigint * n, 50::bigint * n + 49) g;
		INSERT INTO refunds SELECT * FROM orders WHERE id = 50 * n;

		earlier := 50 * CASE WHEN n < distance THEN n ELSE n - distance END;
		UPDATE orders SET status = 'shipped', paid = true WHERE id BETWEEN earlier AND earlier + 34;
		DELETE FROM orders WHERE id BETWEEN earlier + 30 AND earlier + 43;
		COMMIT;
	END LOOP;
END
$$;
