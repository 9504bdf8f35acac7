-- Small tables in many files, so that each is read by several tasks.
CREATE MACRO lines(low, high) AS TABLE
  SELECT value / 4 - (value % 4) / 4.0 AS quarter, value AS n FROM range(low, high);
CREATE MACRO lineitem(low, high) AS TABLE
  SELECT
    quarter::BIGINT + 1 AS l_orderkey,
    n * 7919 % 20011 + 1 AS l_partkey,
    CASE WHEN n % 997 <> 5 THEN n % 100 + 1 END AS l_suppkey,
    CASE WHEN n % 5000 = 4999 THEN 1 ELSE n % 4 + 1 END AS l_linenumber,
    (n * 31 % 50 + 1)::DECIMAL(15, 2) AS l_quantity,
    (power(n * 104729 % 65521 / 65521, 6) * 104000 + 1)::DECIMAL(15, 2) AS l_extendedprice,
    (n % 11 / 100)::DECIMAL(15, 2) AS l_discount,
    (n % 9 / 100)::DECIMAL(15, 2) AS l_tax,
    ['A', 'N', 'R'][n % 3 + 1] AS l_returnflag,
    ['F', 'O'][n % 2 + 1] AS l_linestatus,
    DATE '1992-01-01' + n % 2500 AS l_shipdate,
    DATE '1992-01-20' + n % 2500 AS l_commitdate,
    DATE '1992-01-02' + (n % 2500 + n % 29) AS l_receiptdate,
    ['NONE', 'TAKE BACK RETURN', 'collect cod'][n * n % 7 % 3 + 1] AS l_shipinstruct,
    ['AIR', 'FOB', 'MAIL', 'REG AIR', 'NA'][n % 5 + 1] AS l_shipmode,
    left(md5((n % 30000)::TEXT), 8 + n % 20) AS l_comment
  FROM lines(low, high);
COPY (FROM lineitem(0, 12000)) TO '${data}/lineitem.parquet/1.parquet';
COPY (FROM lineitem(12000, 24000)) TO '${data}/lineitem.parquet/2.parquet';
COPY (FROM lineitem(24000, 36000)) TO '${data}/lineitem.parquet/3.parquet';
COPY (FROM lineitem(36000, 48000)) TO '${data}/lineitem.parquet/4.parquet';
COPY (SELECT value AS o_orderkey, value % 7 AS kind FROM range(1, 6000) WHERE value % 900 <> 0) TO '${data}/orders.parquet/1.parquet';
COPY (SELECT value AS o_orderkey, value % 7 AS kind FROM range(6000, 11990)) TO '${data}/orders.parquet/2.parquet';

-- The same rows with some changed, lost and added; in as many files, and in fewer and another order.
CREATE MACRO spoilt(low, high) AS TABLE
  SELECT * REPLACE (
    CASE WHEN l_partkey % 500 = 0 THEN l_quantity + 1 ELSE l_quantity END AS l_quantity,
    CASE WHEN l_partkey % 700 = 0 THEN 'other' ELSE l_shipmode END AS l_shipmode)
  FROM lineitem(low, high) WHERE l_partkey % 900 <> 1;
COPY (FROM spoilt(0, 12100)) TO '${data}/copy/1.parquet';
COPY (FROM spoilt(12100, 24000)) TO '${data}/copy/2.parquet';
COPY (FROM spoilt(24000, 35000)) TO '${data}/copy/3.parquet';
COPY (FROM spoilt(35000, 48030)) TO '${data}/copy/4.parquet';
COPY (FROM spoilt(0, 48030) ORDER BY l_comment, l_orderkey) TO '${data}/shuffled.parquet';

-- NaN alone in two partitions, both zeros, infinities, and enough different numbers to need a closer look.
COPY (SELECT 'NaN'::DOUBLE AS x, 'NaN'::DOUBLE AS only_nan, 1 AS g FROM range(9000)) TO '${data}/floats/1.parquet';
COPY (SELECT -('NaN'::DOUBLE) AS x, 'NaN'::DOUBLE AS only_nan, 2 AS g FROM range(9000)) TO '${data}/floats/2.parquet';
COPY (SELECT x::DOUBLE AS x, NULL::DOUBLE AS only_nan, 1 AS g FROM (VALUES ('1'), ('NaN'), ('0.0'), ('-0.0'), ('inf'), ('-inf'), (NULL)) t (x)) TO '${data}/floats/3.parquet';
COPY (SELECT tan(value) AS x, NULL::DOUBLE AS only_nan, 3 AS g FROM range(40000)) TO '${data}/floats/4.parquet';
COPY (SELECT tan(value) AS x, NULL::DOUBLE AS only_nan, NULL::BIGINT AS g FROM range(30000, 70000)) TO '${data}/floats/5.parquet';

-- Columns that move, widen, turn to text and go missing.
COPY (SELECT 1::INT AS id, 2.5::FLOAT AS size, 7 AS code, {a: 1, b: 'x'} AS s, [1, 2] AS l) TO '${data}/mixed/day=2025-01-01/1.parquet';
COPY (SELECT 'A7' AS code, 3000000000 AS id, 'NaN'::DOUBLE AS size, '12345678901234567890123.5'::DECIMAL(38, 1) AS wide) TO '${data}/mixed/day=2025-01-02/1.parquet';
COPY (SELECT 3 AS id, TIMESTAMP '9999-12-31 00:00:00' AS seen, 1.5::DECIMAL(38, 1) AS wide, [3] AS l) TO '${data}/mixed/day=2025-01-03/1.parquet';
COPY (SELECT 1 AS a, 100 AS b) TO '${data}/swapped/1.csv';
COPY (SELECT 200 AS b, 2 AS a, 'NA' AS c) TO '${data}/swapped/2.csv';
COPY (SELECT 1 AS a, {b: [1, 2]} AS o) TO '${data}/records/1.jsonl';
COPY (SELECT 2.5 AS a, 'late' AS c) TO '${data}/records/2.jsonl';

CREATE SUITE days ON (
  SELECT value AS n, DATE '2025-01-01' + value % 20 AS day, CASE WHEN value % 20 < 19 OR value % 3 = 0 THEN value % 50 END AS amount
  FROM range(8000)
) CHECKS (present NOT NULL (n));
PUBLISH days TO '${data}/lake/sales/' PARTITION BY (day);
