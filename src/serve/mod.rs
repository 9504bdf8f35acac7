//! `assay serve`: checks records over HTTP, and runs monitors on their schedule.
//!
//! `connections` accepts and winds down; `routes` answers; `limits` says no in time; `metrics` counts.

mod connections;
mod limits;
mod metrics;
mod routes;
mod schedule;

use std::collections::HashMap;
use std::sync::Arc;

use assay::{Checker, Engine, Error, Outlet, quoted_text};
use tokio::net::TcpListener;

use limits::Limits;
use metrics::Metrics;

pub struct Settings<'a> {
    pub listen: &'a str,
    pub token: Option<String>,
    /// Where the accepted and the rejected records go, with `{suite}` for a suite's name.
    pub targets: [Option<&'a str>; 2],
    pub webhook: Option<String>,
    pub log: fn(&str),
}

struct Service {
    engine: Engine,
    /// By their names in lower case.
    suites: HashMap<String, Arc<Served>>,
    token: Option<String>,
    limits: Limits,
    metrics: Metrics,
    log: fn(&str),
}

struct Served {
    checker: Checker,
    outlets: [Option<Outlet>; 2],
}

/// Serves what the engine has declared, until `end`. It then finishes the requests that have begun.
pub async fn run(
    engine: &Engine,
    settings: Settings<'_>,
    end: impl Future<Output = ()>,
) -> Result<(), Error> {
    let Settings { listen, token, targets, webhook, log } = settings;
    let cannot_listen = |error| Error::new(format!("cannot listen on {listen}: {error}"));
    let addresses: Vec<_> = tokio::net::lookup_host(listen).await.map_err(cannot_listen)?.collect();
    if token.is_none() && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(Error::new(format!(
            "other machines could reach {listen}; set ASSAY_TOKEN to a secret that they must send"
        )));
    } else if engine.suite_names().is_empty() && engine.schedule().is_empty() {
        return Err(Error::new("there is nothing to serve: no suite, and no monitor with EVERY"));
    } else if targets[0].is_some() && targets[0] == targets[1] {
        return Err(Error::new("accepted and rejected records must go to different places"));
    }
    let suites = suites(engine, targets).await?;
    let listener = TcpListener::bind(&addresses[..]).await.map_err(cannot_listen)?;
    let (limits, metrics) = (Limits::default(), Metrics::new());
    let service = Arc::new(Service { engine: engine.clone(), suites, token, limits, metrics, log });
    log(&format!("listening on http://{}", listener.local_addr()?));
    let mut monitors = tokio::task::JoinSet::new();
    for (name, every) in engine.schedule() {
        monitors.spawn(schedule::keep_running(Arc::clone(&service), name, every, webhook.clone()));
    }
    connections::serve(listener, routes::router(service), end).await;
    Ok(())
}

async fn suites(engine: &Engine, targets: [Option<&str>; 2]) -> Result<HashMap<String, Arc<Served>>, Error> {
    let (mut suites, mut opened) = (HashMap::new(), HashMap::<String, Outlet>::new());
    for name in engine.suite_names() {
        let mut served = Served { checker: engine.checker(&name).await?, outlets: [None, None] };
        for (outlet, target) in served.outlets.iter_mut().zip(targets) {
            let Some(target) = target.map(|target| target.replace("{suite}", &name)) else { continue };
            if !opened.contains_key(&target) {
                let is_table =
                    !target.ends_with(".jsonl") && !target.contains('/') && engine.knows_table(&target);
                let sql = if is_table { target.clone() } else { quoted_text(&target) };
                opened.insert(target.clone(), engine.outlet(&sql).await?);
            }
            *outlet = opened.get(&target).cloned();
        }
        suites.insert(name.to_lowercase(), Arc::new(served));
    }
    Ok(suites)
}
