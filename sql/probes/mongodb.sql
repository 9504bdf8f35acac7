-- Each type of probe on MongoDB, but COPY ROWS, which needs a SQL database.
INCLUDE 'connections.sql';

CREATE PROBE stock_level CODE 'SHOP-1' SINGLE METRIC
  pipeline(shop, 'stock', $$ [ { $group: { _id: null, metric: { $avg: "$quantity" } } } ] $$) DEFAULT 0;
CREATE INDICATOR 'SHOP-1' SCORE minimum(expected => 400, lowest => 200) FAIL BELOW 50;

-- $count gives no document at all for none, which DEFAULT turns into 0. Subtracting dates gives
-- milliseconds, so the age is found with $dateAdd.
CREATE PROBE hired_as_minors CODE 'SHOP-2' DOUBLE METRICS
  pipeline(shop, 'staff', $$ [ { $count: "totalElements" } ] $$) DEFAULT 0,
  pipeline(shop, 'staff', $$ [
    { $match: { $expr: { $lt: [ "$hired", { $dateAdd: { startDate: "$born", unit: "year", amount: 18 } } ] } } },
    { $count: "metric" }
  ] $$) DEFAULT 0;
CREATE INDICATOR 'SHOP-2' SCORE error_percentage WARN BELOW 100 FAIL BELOW 70;

CREATE PROBE returns CODE 'SHOP-RETURNS' SINGLE METRIC pipeline(shop, 'returns', $$ [ { $count: "metric" } ] $$) DEFAULT 0;

-- After $group, the department is in _id.
CREATE PROBE head_count CODE 'SHOP-3' TABULAR METRICS pipeline(shop, 'staff', $$ [
  { $group: { _id: "$dept", metric: { $sum: 1 } } },
  { $project: { metric: true, qualityCheckCode: { $concat: [ "SHOP-3-", "$_id" ] } } },
  { $sort: { _id: 1 } }
] $$);
CREATE INDICATOR 'SHOP-3' SCORE least(100, metric * 50) FAIL BELOW 100;

-- Columns pair by position. The ObjectId that the first pipeline gives as _id is left out.
CREATE PROBE first_postings CODE 'SHOP-4' RECORDS COMPARISON
  pipeline(shop, 'staff', $$ [ { $project: { id: true, hired: true } } ] $$),
  pipeline(shop, 'postings', $$ [ { $group: { _id: "$staff_id", began: { $min: "$began" } } } ] $$);

CREATE PROBE note_uncounted CODE 'SHOP-6' EXPORT ROWS
  (SELECT 'shop' AS source, sku AS subject, 'never counted' AS detail FROM shop.stock WHERE quantity IS NULL)
  INTO erp.findings;

RUN ALL;
RUN note_uncounted;
