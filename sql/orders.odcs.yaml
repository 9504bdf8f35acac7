apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.0.0
status: active
servers:
  - { server: sample, type: local, path: "data/{object}.csv", format: csv }
schema:
  - name: orders
    properties:
      - { name: id, logicalType: integer, primaryKey: true }
      - name: channel
        logicalType: string
        required: true
        quality:
          - { metric: invalidValues, arguments: { validValues: [app, shop, web] }, mustBe: 0 }
      - name: amount
        logicalType: number
        quality:
          - { metric: nullValues, unit: percent, mustBeLessThan: 1 }
          - { id: positive, type: sql, query: "SELECT min({property}) FROM {object}", mustBeGreaterThan: 0, severity: warning }
    quality:
      - { metric: rowCount, mustBeBetween: [100, 100000] }
