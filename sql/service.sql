-- For `assay serve sql/service.sql`. The table only tells the suite its columns.
CREATE SUITE orders ON 'sql/data/orders.csv' CHECKS (
  id_key    PRIMARY KEY (id),
  customer  FOREIGN KEY (customer_id) REFERENCES 'sql/data/customers.csv' (id),
  positive  CHECK (amount > 0),
  status    CHECK (status IN ('paid', 'shipped', 'returned')) WARN,
  past      CHECK (placed_at <= now()),
  usual     CHECK (avg(amount) < 1000) BY (channel)
);

CREATE MONITOR orders_watch ON 'sql/data/orders.csv' EVERY '1 hour';
