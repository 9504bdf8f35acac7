-- The three systems of the examples. sample/ has the rows that they expect in the first two.
ATTACH OR REPLACE '${env:ERP_URL}' AS erp (READ_WRITE);
ATTACH OR REPLACE '${env:SHOP_URL}' AS shop;
ATTACH OR REPLACE '${env:CRM_URL}' AS crm;
