//! Where a contract's objects are.

use std::path::Path;

use super::node::Node;
use crate::error::{did_you_mean, suggest};
use crate::quoting::{quoted_name, quoted_text};
use crate::suite_text::comment;

#[derive(Default)]
pub struct Place {
    /// Statements that must come first.
    pub attach: Option<String>,
    /// `None` if the user is to declare a table of the object's name.
    pub table: Option<String>,
    /// That of its files, if the server gives it.
    pub path: Option<String>,
    pub is_text: bool,
}

/// With several, to guess could be to check the test data in place of the real.
pub fn choose<'a>(contract: Node<'a>, wanted: Option<&str>) -> Result<Option<Node<'a>>, String> {
    let servers: Vec<Node> = contract.get("servers").into_iter().flat_map(Node::items).collect();
    let names: Vec<String> = servers.iter().map(|server| server.text("server").unwrap_or_default()).collect();
    match (wanted, &servers[..]) {
        (Some("none"), _) | (None, []) => Ok(None),
        (None, &[only]) => Ok(Some(only)),
        (None, _) => Err(format!("it has the servers {}; choose one with --server", names.join(", "))),
        (Some(wanted), _) => match names.iter().position(|name| name == wanted) {
            Some(at) => Ok(Some(servers[at])),
            None => Err(format!(
                "it has no server `{wanted}`; {}",
                suggest(wanted, "servers", &names).unwrap_or("it has none".into())
            )),
        },
    }
}

/// A misspelt name would leave its object to the server, and so check other data than was meant.
pub fn check_variables(objects: &[Node], variables: &[(String, String)]) -> Result<(), String> {
    let names = objects.iter().flat_map(|object| [object.text("name"), object.physical_name()]).flatten();
    let names: Vec<String> = names.collect();
    let is_known = |key: &str| key == "url" || names.iter().any(|name| name.eq_ignore_ascii_case(key));
    let mut unknown = variables.iter().map(|(key, _)| key).filter(|key| !is_known(key));
    let misspelt = unknown.find_map(|key| Some((key, did_you_mean(key, names.iter().map(String::as_str))?)));
    misspelt.map_or(Ok(()), |(key, near)| Err(format!("it has no object `{key}` for --var; {near}")))
}

pub fn place(object: Node, server: Option<Node>, contract: &Path, variables: &[(String, String)]) -> Place {
    let name = object.physical_name().unwrap_or_default();
    let is_own = |key: &String| {
        key.eq_ignore_ascii_case(&name)
            || object.text("name").is_some_and(|name| key.eq_ignore_ascii_case(&name))
    };
    if let Some((_, path)) = variables.iter().rfind(|(key, _)| is_own(key)) {
        return Place { path: None, ..of_files(object, path, None) };
    }
    let Some(server) = server else { return Place::default() };
    let kind = server.text("type").unwrap_or_default().to_lowercase();
    let text = |key| server.text(key).unwrap_or_default();
    let own_path = |key| {
        ["{object}", "{model}", "{table}"].iter().fold(text(key), |path, mark| path.replace(mark, &name))
    };
    match kind.as_str() {
        "local" => of_files(
            object,
            &contract.parent().unwrap_or(Path::new("")).join(own_path("path")).to_string_lossy(),
            server.text("format"),
        ),
        "s3" | "gcs" | "azure" => of_files(object, &own_path("location"), server.text("format")),
        "postgres" | "postgresql" | "mysql" => {
            let port = server.text("port").map_or(String::new(), |port| format!(":{port}"));
            let url = quoted_text(&format!("{kind}://{}{port}/{}", text("host"), text("database")));
            let about = comment("To log in, give the whole URL with --var url=URL.");
            let parts: Vec<String> =
                server.text("schema").iter().chain([&name]).map(|part| quoted_name(part)).collect();
            let attach = format!(
                "{about}\nSET VARIABLE url = {url};\nATTACH OR REPLACE '${{url}}' AS contract_server;\n"
            );
            Place {
                attach: Some(attach),
                table: Some(format!("contract_server.{}", parts.join("."))),
                ..Place::default()
            }
        }
        _ => {
            let about = comment(&format!(
                "A server of type {kind} is not reached from a contract. Declare a view for each object first."
            ));
            Place { attach: Some(about + "\n"), ..Place::default() }
        }
    }
}

fn of_files(object: Node, path: &str, format: Option<String>) -> Place {
    let format = format.map(|format| format.to_lowercase());
    let is_text = |name: &str| ["csv", "tsv", "json", "xlsx"].iter().any(|format| name.contains(format));
    let file = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let is_csv = format
        .as_ref()
        .map_or([".csv", ".tsv"].iter().any(|end| file.contains(end)), |format| format == "csv");
    // A string such as 1.50 or TRUE is judged as it is written.
    let strings = object.get("properties").into_iter().flat_map(Node::items);
    let strings = strings.filter(|property| property.text("logicalType").as_deref() == Some("string"));
    let strings: Vec<String> =
        strings.filter_map(Node::physical_name).map(|name| quoted_text(&name)).collect();
    let table = match format.as_deref() {
        _ if is_csv && !strings.is_empty() => {
            format!("read_csv({}, text => [{}])", quoted_text(path), strings.join(", "))
        }
        Some(format @ ("csv" | "json" | "parquet")) => format!("read_{format}({})", quoted_text(path)),
        _ => quoted_text(path),
    };
    Place {
        attach: None,
        path: Some(path.into()),
        table: Some(table),
        is_text: is_text(format.as_deref().unwrap_or(file.split_once('.').unwrap_or_default().1)),
    }
}
