//! The REPL on a terminal, with a source attached.

use std::io::{Read, Write};

use super::Servers;
use crate::support::Shell;

/// Types each text, and waits until the screen shows what goes with it.
fn converse(shell: &Shell, turns: &[(&str, &str)]) {
    let mut command = shell.command("timeout");
    command.args(["60", "script", "-qfec", "stty cols 200 rows 50; assay", "/dev/null"]);
    let mut repl =
        command.env("ASSAY_HISTORY", "history").env("NO_COLOR", "1").env("TERM", "xterm").spawn().unwrap();
    let (mut keys, mut output) = (repl.stdin.take().unwrap(), repl.stdout.take().unwrap());
    for (typed, awaited) in [("", "assay> ")].iter().chain(turns) {
        keys.write_all(typed.as_bytes()).unwrap();
        let (mut screen, mut buffer) = (String::new(), [0; 4096]);
        // After a statement, the next prompt shows that it is ready for more.
        while !screen
            .split_once(awaited)
            .is_some_and(|(_, after)| !typed.ends_with('\r') || after.contains("assay> "))
        {
            let count = output.read(&mut buffer).unwrap();
            assert!(count > 0, "no `{awaited}` in {screen}");
            let shown = String::from_utf8_lossy(&buffer[..count]);
            // It asks where the cursor is.
            keys.write_all("\x1B[1;1R".repeat(shown.matches("\x1B[6n").count()).as_bytes()).unwrap();
            screen.push_str(&shown);
        }
    }
    keys.write_all(b"\x04").unwrap();
    assert!(repl.wait().unwrap().success());
}

#[test]
fn it_completes_attached_names_and_keeps_no_password() {
    let (Some(servers), shell) = (Servers::new(&["postgres"]), Shell::new()) else { return };
    servers.run("postgres", "CREATE TABLE customers AS SELECT 42 AS loyalty");
    let attach = format!("ATTACH '{}' AS crm;\r", servers.urls["postgres"]);
    converse(
        &shell,
        &[
            (&attach, " s\r\n"),
            ("FROM crm.public.cu\t", "customers"),
            (" WHERE loy\t", "loyalty"),
            (" > 0;\r", "1 row"),
        ],
    );
    let history = shell.read("history");
    assert!(
        history.contains("://assay:*********@localhost")
            && history.contains("FROM crm.public.customers WHERE loyalty > 0;"),
        "{history}"
    );
}
