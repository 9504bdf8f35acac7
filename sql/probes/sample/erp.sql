-- The sample that the examples expect at ERP_URL, in PostgreSQL: psql "$ERP_URL" -f sql/probes/sample/erp.sql
CREATE TABLE stock (sku text PRIMARY KEY, quantity int);
INSERT INTO stock VALUES ('BOLT', 500), ('NUT', 300), ('WASHER', 160), ('RIVET', NULL);

CREATE TABLE staff (id int PRIMARY KEY, email text, dept text, born date, hired date);
INSERT INTO staff VALUES
  (1, 'one@example.com',   'OPS',   '1980-03-01', '2015-06-01'),
  (2, 'two@example.com',   'OPS',   '1992-11-20', '2018-01-15'),
  (3, 'three@example.com', 'OPS',   '2004-07-04', '2021-09-01'),
  (4, 'four@example.com',  'SALES', '1975-01-30', '2010-04-12'),
  (5, 'five@example.com',  'SALES', '1999-05-05', '2022-02-28');

CREATE TABLE postings (staff_id int, dept text, began date);
INSERT INTO postings VALUES
  (1, 'SALES', '2015-06-01'), (1, 'OPS', '2019-01-01'), (2, 'OPS', '2018-01-15'), (3, 'OPS', '2021-09-01'),
  (4, 'SALES', '2010-05-01'), (5, 'SALES', '2022-02-28');

CREATE TABLE accounts (name text, employees int);
INSERT INTO accounts VALUES ('Acme', 120), ('Birch', 8);

CREATE TABLE findings (source text, subject text, detail text);
