//! Pages, JUnit reports and alerts.

use wiremock::matchers::method;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::Shell;

const MARKUP: &str = "</script><img src=x><u>&amp;";
const SUITE: &str = "CREATE SUITE s ON 'odd.csv' CHECKS (
    plain CHECK (length(\"<u>name\") < 5), by_ssn CHECK (count(*) > 99) BY (ssn), cards CHECK (max(card) < 0) WARN,
    typo CHECK (nope > 0), fine NOT NULL (id)); RUN s";

/// Its values and a column's name have markup, and it has a Social Security and a card number.
fn shell_with_odd_data() -> Shell {
    let shell = Shell::new();
    let row =
        |id| format!("{id},{MARKUP}<!channel>\u{1},078-05-1120,4111111111111111,2020-01-0{id} 10:00:00\n");
    shell.write("odd.csv", "id,<u>name,ssn,card,at\n".to_owned() + &(1..8).map(row).collect::<String>());
    shell
}

fn assert_masked(text: &str) {
    let digits = text.replace([',', '.', '-', ' '], "");
    assert!(!digits.contains("07805") && !digits.contains("411111"), "{text:.3000}");
}

#[test]
fn pages_show_data_as_text_and_mask_it() {
    let shell = shell_with_odd_data();
    let changed = "SELECT * REPLACE ('x' AS ssn, '' AS \"<u>name\") FROM 'odd.csv' WHERE id > 1";
    let monitor = "CREATE MONITOR m ON 'odd.csv' VERSIONED BY at::DATE; RUN m";
    for (arguments, code) in [
        (&["profile", "odd.csv", "-o", "profile.html"][..], 0),
        (&["-c", SUITE, "-o", "run.html"], 2),
        (&["-c", SUITE, "-c", monitor], 2),
        (&["compare", "odd.csv", changed, "--key", "id", "-o", "compare.html"], 1),
        (&["-c", "SELECT *, card::DOUBLE AS f FROM 'odd.csv'", "-o", "query.html"], 0),
        (&["report"], 0),
    ] {
        let ran = shell.assay(arguments);
        assert_eq!(ran.code, code, "{ran:?}");
    }
    let pages = [
        "profile.html=ssn",
        "run.html=plain",
        "compare.html=name",
        "query.html=img",
        "report.html=fill_rate",
    ];
    for page in pages.map(|page| page.split('=').next().unwrap()) {
        assert_masked(&shell.read(page));
        assert!(!shell.read(page).contains("<img"), "{page}");
    }
    let Some(text) = shell.python("tests/python/pages.py", &pages) else { return };
    assert_masked(&text);
    for page in text.split(" opened in ").skip(1) {
        assert!(page.contains(MARKUP) && page.contains("***-**-1120"), "{page}");
    }
    assert!(text.contains("BY WEEKDAY"), "{text}");
}

#[test]
fn a_junit_report_has_a_case_for_each_check() {
    let shell = shell_with_odd_data();
    assert_eq!(shell.assay(&["-c", SUITE, "-o", "run.xml"]).code, 2);
    let report = shell.read("run.xml");
    assert_masked(&report);
    let totals = report.lines().find(|line| line.contains("<testsuite ")).unwrap();
    assert!(
        ["tests=\"5\"", "errors=\"1\"", "failures=\"2\""].iter().all(|total| totals.contains(total)),
        "{report}"
    );
    assert!(
        report.contains("&lt;img src=x&gt;")
            && report.contains("<system-out>warning: ")
            && !report.contains('\u{1}'),
        "{report}"
    );
    assert_eq!(shell.assay(&["compare", "odd.csv", "odd.csv", "-o", "same.xml"]).code, 0);
    assert!(shell.read("same.xml").contains("failures=\"0\""));
    assert!(shell.assay(&["-c", "SELECT 1", "-o", "no.xml"]).stderr.contains("takes the results of RUN"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_hears_of_failures_only() {
    let (shell, server) = (shell_with_odd_data(), MockServer::start().await);
    Mock::given(method("POST"))
        .respond_with(ResponseTemplate::new(503))
        .up_to_n_times(1)
        .mount(&server)
        .await;
    Mock::given(method("POST"))
        .respond_with(ResponseTemplate::new(200))
        .up_to_n_times(2)
        .mount(&server)
        .await;
    let url = format!("{}/services/T0KEN", server.uri());
    let run = |sql: &str| shell.assay(&["--webhook", &url, "-c", sql]);
    assert_eq!(
        run("CREATE SUITE s ON 'odd.csv' CHECKS (a NOT NULL (id), b CHECK (id > 1) WARN); RUN s").code,
        0
    );
    assert_eq!(server.received_requests().await.unwrap().len(), 0);
    assert_eq!((run(SUITE).code, run("FROM 'absent.csv'").code), (2, 2));
    let text = |request: &wiremock::Request| {
        request.body_json::<serde_json::Value>().unwrap()["text"].as_str().unwrap().to_owned()
    };
    let texts: Vec<String> = server.received_requests().await.unwrap().iter().map(text).collect();
    assert!(
        texts.len() == 3
            && texts[1].starts_with("assay found 3 problems\n")
            && texts[2].contains("absent.csv"),
        "{texts:?}"
    );
    assert!(
        texts[1].contains("&lt;u&gt;") && !texts[1].contains('<') && !texts[1].contains("such as"),
        "{texts:?}"
    );
    assert_masked(&texts[1]);
    let refused = run("CREATE SUITE s ON 'odd.csv' CHECKS (b CHECK (id > 1)); RUN s");
    assert!(
        refused.code == 2 && refused.stderr.contains("it answered 404") && !refused.stderr.contains("T0KEN"),
        "{refused:?}"
    );
}

#[test]
fn bash_completes_commands() {
    let ran = Shell::new().bash("source <(assay completions bash); COMP_WORDS=(assay sug) COMP_CWORD=1; _assay assay sug assay; echo $COMPREPLY");
    assert_eq!(ran.stdout, "suggest\n");
}

#[test]
fn a_junit_report_has_every_run_and_what_ended_the_script() {
    let shell = Shell::new();
    let long = format!("{} 4111111111111111", "x".repeat(105));
    let run = format!("CREATE SUITE s ON (SELECT '{long}' AS t) CHECKS (c CHECK (t = '')); RUN s");
    for (rest, errors) in [("SELECT 1", 0), ("SELECT nope", 1)] {
        shell.assay(&["-c", &run, "-c", rest, "-o", "out.xml"]);
        let report = std::fs::read_to_string(shell.0.path().join("out.xml")).unwrap();
        assert!(report.contains("<failure") && report.matches("<error").count() == errors, "{report}");
        assert!(!report.contains("411111"), "{report}");
    }
}
