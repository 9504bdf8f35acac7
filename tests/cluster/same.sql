-- Each of these must run wholly on the cluster, and give what it gives on one machine.
CREATE VIEW li AS FROM '${data}/lineitem.parquet';
CREATE VIEW orders AS FROM '${data}/orders.parquet';
CREATE VIEW floats AS FROM '${data}/floats';
CREATE VIEW mixed AS FROM '${data}/mixed';

FROM profile(li);
FROM profile(floats, top => 20);
FROM profile(mixed);
FROM profile('${data}/swapped');
FROM profile('${data}/records');
FROM profile((SELECT {price: l_extendedprice * 2, mode: l_shipmode} AS s, l_tax FROM li WHERE l_linenumber > 1));
FROM profile((FROM li WHERE l_comment = 'none'));
FROM profile((SELECT l_shipmode, l_quantity FROM li), approximate => true);

INCLUDE 'benches/lineitem.sql';

CREATE SUITE kinds ON li CHECKS (
  by_mode     CHECK (l_quantity < 50) BY (l_shipmode, l_suppkey IS NULL),
  scoped      CHECK (l_shipmode::INT > 0) WHERE l_shipmode ~ '^[0-9]+$',
  broken      CHECK (l_shipmode::INT > 0),
  key         PRIMARY KEY (l_suppkey, l_orderkey),
  key_by      UNIQUE (l_comment) WHERE l_tax > 0 BY (l_returnflag),
  listed      FOREIGN KEY (l_shipmode) REFERENCES (VALUES ('AIR'), ('FOB')) (column1),
  has_order   FOREIGN KEY (l_orderkey) REFERENCES orders (o_orderkey) BY (l_linestatus),
  mean        CHECK (avg(l_quantity) > 30 AND median(l_tax) > 1) BY (l_returnflag),
  first       CHECK (first_not_null(l_comment) = 'x'),
  shapes      CHECK (mode(pattern(l_comment)) = 'x' OR outlier_count(l_extendedprice) = 0),
  different   CHECK (count(DISTINCT l_comment) = count(*) AND unique_count(l_partkey) = 0),
  per_flag    CHECK (distinct_count(l_comment) > 20000) WHERE l_tax > 0 BY (l_returnflag),
  of_nothing  CHECK (count(DISTINCT l_comment) > 0) WHERE l_comment = 'none',
  as_many     CHECK (count(*) = (SELECT count(*) FROM orders)),
  known       CHECK (l_orderkey <= (SELECT max(o_orderkey) FROM orders))
);
RUN kinds;
CREATE SUITE keys ON li CHECKS (
  line_key  UNIQUE (l_orderkey, l_linenumber),
  has_order FOREIGN KEY (l_orderkey) REFERENCES orders (o_orderkey),
  supplied  NOT NULL (l_suppkey)
);
SELECT l_orderkey, l_linenumber, failed_checks FROM failed_rows(keys);

CREATE SUITE nan ON floats CHECKS (
  low     CHECK (x >= 0),
  high    CHECK (x <= 9) BY (g),
  once    UNIQUE (x),
  mean    CHECK (avg(only_nan) > 0),
  kinds   CHECK (distinct_count(x) = 0 AND count(DISTINCT x) = 0),
  among   FOREIGN KEY (x) REFERENCES '${data}/floats/3.parquet' (x),
  by_nan  CHECK (count(*) = 0) WHERE NOT x BETWEEN 0.00001 AND 1e9 AND NOT x < 0 BY (x)
);
RUN nan;
SELECT count(*), count(*) FILTER (WHERE isnan(x)), max(x), min(x), avg(only_nan) FROM floats;
SELECT count(*) FROM floats WHERE x > 1e100;
SELECT x, count(*) FROM floats WHERE g < 3 GROUP BY x ORDER BY x;

FROM mixed;
FROM read_csv('${data}/swapped', origin => true);
SELECT sum(a), sum(b) FROM '${data}/swapped';
FROM '${data}/records';
SELECT id FROM mixed WHERE day = DATE '2025-01-02';

FROM compare(li, '${data}/copy', key => ['l_orderkey', 'l_linenumber']);
FROM compare(li, '${data}/shuffled.parquet', key => ['l_comment', 'l_orderkey'], examples => 4);
FROM compare(li, '${data}/copy', key => ['l_orderkey'], tolerance => {l_quantity: 1});
SELECT diff, count(*) FROM compare(li, '${data}/copy') GROUP BY diff ORDER BY diff;
FROM compare((FROM floats WHERE g = 1), '${data}/floats/3.parquet', key => ['x'], examples => 3);

SELECT l_shipmode, count(*), sum(l_quantity), count(DISTINCT l_partkey), distinct_count(l_comment), top_values(l_tax, 2)
FROM li GROUP BY l_shipmode ORDER BY 1;
SELECT count(DISTINCT l_orderkey), count(DISTINCT l_suppkey) FILTER (WHERE l_tax > 0), min(l_comment) FROM li;
SELECT kind, count(*), count(o_orderkey) FROM li FULL JOIN orders ON l_orderkey + 1 = o_orderkey GROUP BY kind ORDER BY kind;
SELECT count(*) FROM li WHERE NOT EXISTS (SELECT 1 FROM orders WHERE o_orderkey = l_orderkey);
SELECT l_orderkey FROM li EXCEPT SELECT o_orderkey FROM orders ORDER BY 1;
SELECT count(*) FROM (SELECT l_partkey FROM li INTERSECT SELECT o_orderkey FROM orders);
SELECT count(*), sum(k) FROM (SELECT l_partkey AS k FROM li UNION ALL SELECT max(o_orderkey) FROM orders);
SELECT l_orderkey, l_comment FROM li ORDER BY l_extendedprice DESC, l_orderkey LIMIT 7;
SELECT l_orderkey, l_comment FROM li WHERE l_partkey < 20;
FROM li LIMIT 3;
SELECT sum(place) FROM (SELECT rank() OVER (PARTITION BY l_suppkey ORDER BY l_partkey) AS place FROM li);
SELECT first_not_null(l_comment), count(*) FROM li;
SELECT l_comment::INT FROM li WHERE l_orderkey = 3 AND l_linenumber = 1;

SET placeholders = ['AIR'];
SELECT missing_count(l_shipmode), count(*) FILTER (WHERE is_missing(l_shipmode)) FROM li;

CREATE MONITOR lake ON LAKE '${data}/lake/';
RUN lake;
CREATE MACRO month_of(day) AS date_trunc('month', day);
CREATE MONITOR months ON '${data}/lineitem.parquet' VERSIONED BY month_of(l_shipdate);
RUN months;
