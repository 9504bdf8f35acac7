//! Salesforce's logins, paging, Bulk API and failures, against the mock.

use wiremock::ResponseTemplate;

use super::org::{SECRET, refusal};
use super::{Org, Servers};
use crate::support::{Session, Shell};

fn with_org(options: &str, test: impl FnOnce(&Session, &Org)) {
    let (servers, session) = (Servers::new(&["salesforce"]).unwrap(), Session::new());
    let org = servers.org.as_ref().unwrap();
    session.lines(&format!("ATTACH '{}{options}' AS crm", org.url()));
    test(&session, org);
}

fn calls_with(org: &Org, part: &str) -> usize {
    org.state().calls.iter().filter(|call| call.contains(part)).count()
}

#[test]
fn bulk_gives_what_paging_does() {
    with_org("&bulk_rows=3", |session, org| {
        session.lines(&format!("ATTACH '{}' AS paged", org.url()));
        let paged = session.lines("FROM paged.Account");
        assert_eq!((paged.len(), calls_with(org, "jobs")), (5, 0));
        assert_eq!(session.lines("FROM crm.Account"), paged);
        assert_eq!((calls_with(org, "POST /services/data"), calls_with(org, "/results")), (1, 3));
        assert_eq!(session.lines("SELECT count(*), count(Description) FROM crm.Account"), ["5|2"]);
        // An object that the Bulk API refuses is paged.
        org.state().trouble =
            Some(("jobs", refusal(400, "INVALIDENTITY", "not supported by the Bulk API"), 1));
        assert_eq!(session.lines("FROM crm.Account"), paged);
    });
}

#[test]
fn a_bulk_job_that_fails_or_comes_short_is_an_error() {
    with_org("&bulk_rows=3", |session, org| {
        let page = |rows: &str, count: u32| {
            let page = ResponseTemplate::new(200).set_body_string(format!("\"Name\"\n{rows}"));
            page.insert_header("Sforce-NumberOfRecords", count).insert_header("Sforce-Locator", "null")
        };
        for (answer, cause) in
            [(page("\"a\"\n", 2), "a page has 1 of its 2 records"), (page("\"a\"\n", 1), "gave 3 of its 5")]
        {
            org.state().trouble = Some(("locator=2", answer, 1));
            assert!(session.error("SELECT Name FROM crm.Account").contains(cause), "{cause}");
        }
        org.state().job_state = Some("Failed");
        assert_eq!(session.error("FROM crm.Account"), "crm: the bulk job ended as Failed: Retried too often");
    });
}

#[test]
fn a_cancelled_bulk_job_is_aborted() {
    with_org("&bulk_rows=3", |session, org| {
        org.state().job_state = Some("InProgress");
        session.runtime.block_on(async {
            let has_begun = async {
                while calls_with(org, "GET /services/data/v66.0/jobs") == 0 {
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
            };
            tokio::select! {
                _ = session.engine.execute("FROM crm.Account") => panic!("the job cannot end"),
                () = has_begun => session.engine.wind_down().await,
            }
        });
        assert_eq!(calls_with(org, "PATCH"), 1);
    });
}

#[test]
fn a_token_is_renewed_when_it_expires_but_only_once_for_a_call() {
    with_org("", |session, org| {
        org.state().token_life = Some(2);
        assert_eq!(session.lines("SELECT count(Name) FROM crm.Account"), ["5"]);
        assert_eq!(calls_with(org, "oauth2"), 3);
        org.state().token_life = Some(0);
        assert_eq!(session.error("FROM crm.Account"), "crm: INVALID_SESSION_ID: Session expired or invalid");
        assert_eq!(calls_with(org, "oauth2"), 4);
    });
}

#[test]
fn passing_trouble_is_tried_again_a_few_times() {
    with_org("", |session, org| {
        let busy = refusal(403, "REQUEST_LIMIT_EXCEEDED", "ConcurrentPerOrgLongTxn Limit exceeded.");
        for answer in [ResponseTemplate::new(503), busy] {
            org.state().trouble = Some(("-2", answer, 1));
            assert_eq!(session.lines("SELECT count(Name) FROM crm.Account"), ["5"]);
        }
        org.state().trouble = Some(("-2", ResponseTemplate::new(503), 100));
        assert_eq!(
            session.error("SELECT count(Name) FROM crm.Account"),
            "crm: the server answered 503 Service Unavailable"
        );
        assert_eq!(org.state().trouble.as_ref().unwrap().2, 96);
    });
}

#[test]
fn a_spent_quota_or_a_failed_page_stops_every_check_with_exit_2() {
    let spent = refusal(403, "REQUEST_LIMIT_EXCEEDED", "TotalRequests Limit exceeded.");
    let lost = refusal(400, "INVALID_QUERY_LOCATOR", "invalid query locator");
    let cut = ResponseTemplate::new(200).set_body_string(r#"{"totalSize":5,"done":true,"records":[{"Na"#);
    for (answer, cause) in
        [(spent, "quota is spent"), (lost, "INVALID_QUERY_LOCATOR"), (cut, "cannot be read")]
    {
        with_org("", |_, org| {
            org.state().trouble = Some(("-2", answer, 100));
            let suite = "CREATE SUITE s ON crm.Account CHECKS (a NOT NULL (Name), b UNIQUE (Id), c NOT NULL (Id)); RUN s";
            let ran = Shell::new().assay(&[
                "--format",
                "csv",
                "-c",
                &format!("ATTACH '{}' AS crm; {suite}", org.url()),
            ]);
            assert_eq!((ran.code, ran.stdout.matches(",error,").count()), (2, 3), "{ran:?}");
            assert!(ran.stderr.contains(cause) && !format!("{ran:?}").contains(SECRET), "{ran:?}");
            assert_eq!(org.state().trouble.as_ref().unwrap().2, 99);
        });
    }
}

#[test]
fn a_signed_assertion_logs_in() {
    with_org("", |session, org| {
        let shell = Shell::new();
        let made = shell.bash("openssl genrsa -out own.pem 2048 && openssl genrsa -out other.pem 2048 && openssl rsa -in own.pem -pubout");
        org.state().public_key = made.stdout.into();
        let attach = |key: &str| {
            let key = shell.0.path().join(key);
            format!(
                "ATTACH '{}?client_id=app&username=checks@example.com&private_key={}' AS jwt",
                org.address(),
                key.display()
            )
        };
        assert_eq!(session.error(&attach("other.pem")), "jwt: invalid_client: invalid client credentials");
        assert_eq!(session.lines(&format!("{}; SELECT count(*) FROM jwt.account", attach("own.pem"))), ["5"]);
    });
}
