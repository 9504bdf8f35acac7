-- Each type of probe on Salesforce, but COPY ROWS, which needs a SQL database.
INCLUDE 'connections.sql';

CREATE PROBE retail_revenue CODE 'CRM-1' SINGLE METRIC
  query(crm, $$ SELECT AVG(AnnualRevenue) FROM Account WHERE Industry = ? $$, params => ['Retail']);
CREATE INDICATOR 'CRM-1' SCORE minimum(expected => 20000000, lowest => 0) FAIL BELOW 50;

-- In SOQL an alias has no AS.
CREATE PROBE negative_revenue CODE 'CRM-2' DOUBLE METRICS
  query(crm, $$ SELECT COUNT(Id) totalElements FROM Account $$),
  query(crm, $$ SELECT COUNT(Id) metric FROM Account WHERE AnnualRevenue < 0 $$);

-- SOQL cannot join texts, so the code is a field's own value.
CREATE PROBE industries CODE 'CRM-3' TABULAR METRICS query(crm, $$
  SELECT COUNT(Id) METRIC, Industry QUALITY_CHECK_CODE FROM Account WHERE Industry != null GROUP BY Industry
$$);
CREATE INDICATOR 'Energy' SCORE minimum(expected => 4, lowest => 0) WARN BELOW 100;

-- The two queries of a probe may be on different systems.
CREATE PROBE sizes_agree CODE 'CRM-4' RECORDS COMPARISON
  (SELECT Name, NumberOfEmployees FROM crm.Account WHERE Name IN ('Acme', 'Birch')), erp.accounts KEY (name);

CREATE PROBE account_count CODE 'CRM-COUNT' DOUBLE METRICS query(crm, $$ SELECT COUNT() FROM Account $$), (SELECT 4);
CREATE INDICATOR 'CRM-COUNT' SCORE percentage_deviation FAIL BELOW 75;

CREATE PROBE note_unclassified CODE 'CRM-6' EXPORT ROWS
  (SELECT 'crm', Id, 'no industry' FROM crm.Account WHERE Industry IS NULL) INTO erp.findings;

RUN ALL;
RUN note_unclassified;
