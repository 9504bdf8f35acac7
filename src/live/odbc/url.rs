//! The connection string for a URL: as given after `odbc:`, or made from a JDBC URL.

use datafusion::common::{Result, plan_datafusion_err};
use odbc_api::escape_attribute_value;

use super::session::describe;
use crate::live::link::Link;
use crate::secrets::is_loopback;
use crate::secrets::is_secret_name;

/// SQL Server's JDBC options, and ODBC's for them.
const SQL_SERVER_OPTIONS: [(&str, &str); 9] = [
    ("databasename", "Database"),
    ("database", "Database"),
    ("user", "UID"),
    ("username", "UID"),
    ("password", "PWD"),
    ("authentication", "Authentication"),
    ("hostnameincertificate", "HostnameInCertificate"),
    ("applicationintent", "ApplicationIntent"),
    ("applicationname", "APP"),
];

pub fn connection_string(scheme: &str, rest: &str, link: &Link) -> Result<String> {
    let made = |attributes: Vec<(&str, String)>| {
        attributes.iter().map(|(name, value)| format!("{name}={};", escape_attribute_value(value))).collect()
    };
    let string: String = match scheme {
        "sqlserver" => made([vec![("Driver", installed("SQL Server")?)], sql_server(rest)].concat()),
        "oracle" => made([vec![("Driver", installed("Oracle")?)], oracle(rest)].concat()),
        _ if rest.contains('=') => rest.trim_start_matches("//").into(),
        _ => made(vec![("DSN", rest.trim_start_matches("//").into())]),
    };
    attributes(&string)
        .iter()
        .filter(|(name, _)| is_secret_name(name))
        .for_each(|(_, value)| link.keep_secret(value));
    Ok(string)
}

/// The newest driver with those words in its name.
fn installed(words: &str) -> Result<String> {
    let drivers = odbc_api::environment().and_then(|system| system.drivers()).map_err(describe)?;
    let names = drivers.into_iter().map(|driver| driver.description).filter(|name| name.contains(words));
    names.max().ok_or_else(|| plan_datafusion_err!("no ODBC driver for {words} is installed"))
}

/// `name=value;name={a;b}`, with the names in lower case.
fn attributes(mut text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    while let Some((name, rest)) = text.split_once('=') {
        let end = if rest.starts_with('{') { rest.find("};").map(|close| close + 1) } else { rest.find(';') };
        let (value, after) = rest.split_at(end.unwrap_or(rest.len()));
        let bare = value
            .strip_prefix('{')
            .and_then(|inner| inner.strip_suffix('}'))
            .map(|inner| inner.replace("}}", "}"));
        found.push((name.trim_matches([';', ' ']).to_lowercase(), bare.unwrap_or(value.into())));
        text = after;
    }
    found
}

/// `//host[\instance][:port][;name=value...]`
fn sql_server(rest: &str) -> Vec<(&'static str, String)> {
    let (server, options) =
        rest.trim_start_matches("//").split_once(';').unwrap_or((rest.trim_start_matches("//"), ""));
    let options = attributes(options);
    let option =
        |wanted: &str| options.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.clone());
    let flag = |name: &str, usual: bool| {
        let is_set =
            option(name).map_or(usual, |value| !["false", "no"].contains(&value.to_lowercase().as_str()));
        if is_set { "yes" } else { "no" }.to_owned()
    };
    let is_local = server.split([':', '\\']).next().is_some_and(is_loopback);
    let mut attributes = vec![
        ("Server", server.replace(':', ",")),
        ("Encrypt", flag("encrypt", !is_local)),
        ("TrustServerCertificate", flag("trustservercertificate", false)),
        ("Trusted_Connection", flag("integratedsecurity", false)),
    ];
    attributes.extend(SQL_SERVER_OPTIONS.into_iter().filter_map(|(jdbc, odbc)| Some((odbc, option(jdbc)?))));
    attributes
}

/// `thin:[user/password]@//host:port/service`
fn oracle(rest: &str) -> Vec<(&'static str, String)> {
    let (login, service) =
        rest.split_once(':').map_or(rest, |(_, after)| after).rsplit_once('@').unwrap_or(("", rest));
    let (user, password) = login.split_once('/').unwrap_or((login, ""));
    vec![("DBQ", service.trim_start_matches("//").into()), ("UID", user.into()), ("PWD", password.into())]
}
