//! The probes in `sql/probes/` give the figures that were worked out from their sample.

use super::Servers;
use crate::support::{Shell, finish};

#[test]
fn each_type_of_probe_on_each_kind_of_source() {
    let (Some((_servers, environment)), shell) = (Servers::with_sample(), Shell::new()) else { return };
    let assay =
        |arguments: &[&str]| finish(shell.command("assay").args(arguments).envs(environment.clone()), b"");
    for (script, code) in [("postgres", 1), ("mongodb", 1), ("salesforce", 1)] {
        let ran = assay(&["run", &format!("sql/probes/{script}.sql")]);
        assert_eq!((ran.code, ran.stderr.as_str()), (code, ""), "{script}");
    }
    let rows = |sql: &str| {
        assay(&["--format", "csv", "-c", sql]).stdout.lines().skip(1).map(String::from).collect::<Vec<_>>()
    };
    let expected = [
        "CRM-1,24999999.995,,100.0,pass",
        "CRM-2,1.0,5.0,80.0,fail",
        "CRM-4,1.0,2.0,50.0,fail",
        "CRM-6,1.0,,,measured",
        "CRM-COUNT,4.0,5.0,80.0,pass",
        "ERP-1,320.0,,60.0,warn",
        "ERP-2,1.0,5.0,80.0,fail",
        "ERP-3-OPS,3.0,,100.0,pass",
        "ERP-3-SALES,2.0,,100.0,pass",
        "ERP-4,1.0,5.0,80.0,pass",
        "ERP-5,1.0,,,measured",
        "ERP-6,1.0,,,measured",
        "Energy,2.0,,50.0,warn",
        "Retail,2.0,,,measured",
        "SHOP-1,410.0,,100.0,pass",
        "SHOP-2,1.0,4.0,75.0,warn",
        "SHOP-3-OPS,3.0,,100.0,pass",
        "SHOP-3-SALES,1.0,,50.0,fail",
        "SHOP-4,0.0,4.0,100.0,pass",
        "SHOP-6,1.0,,,measured",
        "SHOP-RETURNS,0.0,,,measured",
    ];
    assert_eq!(
        rows("SELECT check_name, metric, total, score, status FROM assay.results ORDER BY check_name"),
        expected
    );
    assert_eq!(
        rows("INCLUDE 'sql/probes/connections.sql'; FROM erp.findings"),
        [
            "erp,three@example.com,hired as a minor",
            "erp,RIVET,never counted",
            "shop,RIVET,never counted",
            "crm,001D000000IRFmdIAH,no industry"
        ]
    );
}

#[test]
fn a_gate_on_a_source_that_is_out_exits_2() {
    let (Some(servers), shell) = (Servers::new(&["salesforce"]), Shell::new()) else { return };
    let org = servers.org.as_ref().unwrap();
    org.state().trouble = Some((
        "query",
        super::org::refusal(403, "REQUEST_LIMIT_EXCEEDED", "TotalRequests Limit exceeded."),
        100,
    ));
    for gate in ["s", "p", "(SELECT count(*) > 0 FROM crm.Account)"] {
        let ran = shell.assay(&["-c", &format!(
            "ATTACH '{}' AS crm; CREATE SUITE s ON crm.Account CHECKS (named NOT NULL (Name));
             CREATE PROBE p DOUBLE METRICS (SELECT count(*) FROM crm.Account), (SELECT count(Name) FROM crm.Account) DEFAULT 0;
             STOP UNLESS {gate}; COPY (SELECT 1) TO 'out.csv'",
            org.url()
        )]);
        assert!(
            ran.code == 2 && ran.stderr.contains("quota") && !shell.files().contains(&"out.csv".into()),
            "{ran:?}"
        );
    }
}
