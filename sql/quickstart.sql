-- The quick start. From the project's root: assay run sql/quickstart.sql
-- The data is made up, and has a few faults for the checks to find.

-- 1. See what is in a table.
FROM profile('sql/data/orders.csv');

-- 2. Say what must hold. Take away a WARN, and the exit code becomes 1.
CREATE SUITE orders_ok ON 'sql/data/orders.csv' CHECKS (
  shape     COLUMNS (id BIGINT, amount DOUBLE, placed_at TIMESTAMP),
  id_key    PRIMARY KEY (id),
  customer  FOREIGN KEY (customer_id) REFERENCES 'sql/data/customers.csv' (id) WARN,
  priced    NOT NULL (amount) TOLERATE 1 PERCENT,
  positive  CHECK (amount > 0) WARN,
  status    CHECK (status IN ('paid', 'shipped', 'returned')) WARN,
  volume    CHECK (count(*) >= 50) BY (channel)
);
RUN orders_ok;

-- 3. Look at the rows behind the findings. COPY (...) TO 'rejects.parquet' would save them.
SELECT id, customer_id, amount, status, failed_checks FROM failed_rows(orders_ok);
