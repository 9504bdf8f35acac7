-- A gate: the rows go on only if every one of them is true. If not, the script ends quietly.
-- Run it a few times, or with --var share_false=0 or --var false_rows=1.
SET VARIABLE share_false = 0.01;
SET VARIABLE false_rows = 0;

CREATE TABLE batch AS
  SELECT random() >= ${share_false} AND row_number() OVER (ORDER BY random(), value) > ${false_rows} AS value FROM range(100);

CREATE SUITE all_true ON batch CHECKS (is_true CHECK (value));
STOP UNLESS all_true;

-- Each row with its group, the group's size, and its own place in the group, such as 1:100:7.
COPY (SELECT value, record_descriptor() OVER (PARTITION BY value) AS descriptor FROM batch) TO 'out/batch.csv';
