-- Each type of probe on a SQL database.
INCLUDE 'connections.sql';

-- One value, which scores 100 from 400 up, and 0 at 200.
CREATE PROBE stock_level CODE 'ERP-1' SINGLE METRIC (SELECT avg(quantity) FROM erp.stock);
CREATE INDICATOR 'ERP-1' SCORE minimum(expected => 400, lowest => 200) WARN BELOW 80 FAIL BELOW 50;

-- A total, and how many of those are wrong. The second query is in PostgreSQL's own SQL.
CREATE PROBE hired_as_minors CODE 'ERP-2' DOUBLE METRICS
  (SELECT count(*) FROM erp.staff),
  query(erp, $$ SELECT count(*) FROM staff WHERE age(hired, born) < interval '18 years' $$);

-- A row for each code. The indicator on the probe's own code covers the rows that have none.
CREATE PROBE head_count CODE 'ERP-3' TABULAR METRICS
  (SELECT count(*) AS metric, 'ERP-3-' || dept AS quality_check_code FROM erp.staff GROUP BY dept ORDER BY dept);
CREATE INDICATOR 'ERP-3' SCORE distance(expected => 3, lowest => 0, highest => 9) FAIL BELOW 90;
CREATE INDICATOR 'ERP-3-SALES' SCORE maximum(expected => 2, highest => 4) FAIL BELOW 90;

-- Everyone's first posting should begin on the day that they were hired.
CREATE PROBE first_postings CODE 'ERP-4' RECORDS COMPARISON
  (SELECT id, hired FROM erp.staff),
  (SELECT staff_id, min(began) FROM erp.postings GROUP BY staff_id);
CREATE INDICATOR 'ERP-4' SCORE error_percentage FAIL BELOW 75;

-- These two write, so RUN ALL leaves them out.
CREATE PROBE note_minors CODE 'ERP-5' COPY ROWS ON erp $$
  INSERT INTO findings SELECT 'erp', email, 'hired as a minor' FROM staff WHERE age(hired, born) < interval '18 years'
$$;
CREATE PROBE note_uncounted CODE 'ERP-6' EXPORT ROWS (SELECT sku, 'never counted' FROM erp.stock WHERE quantity IS NULL)
  INTO erp $$ INSERT INTO findings VALUES ('erp', ?, ?) $$;

RUN ALL;
RUN note_minors, note_uncounted;
