//! The datasets that a monitor watches, those that have gone from its lake among them.

use std::path::Path;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use glob::Pattern;

use crate::engine::Task;
use crate::rules::monitors::{Roster, stable_hash, update_roster};
use crate::sources;
use crate::syntax::{Monitor, Table, Watched};

pub(super) struct Target {
    pub name: String,
    /// The name of its folder in the store.
    pub shelf: String,
    pub source: Source,
}

pub(super) enum Source {
    Discovered(sources::Dataset),
    Named(Box<Table>),
    /// The folder of the lake's roster in the store, and its key there.
    Gone {
        roster: String,
        key: String,
    },
}

impl Task {
    /// With `is_run`, what is found will be missed if it goes.
    pub(super) async fn targets(
        &self,
        monitor: &Arc<Monitor>,
        only: &[Pattern],
        is_run: bool,
    ) -> Result<Vec<Target>> {
        let (root, include, exclude) = match &monitor.watched {
            Watched::Lake { root, include, exclude } => (root, include, exclude),
            Watched::Table(_) if !only.is_empty() => {
                return plan_err!("only a lake has datasets to choose from");
            }
            Watched::Table(table) => {
                let (name, source) = (table.to_string(), Source::Named(table.clone()));
                return Ok(vec![Target { shelf: shelf_name(monitor, &name, ""), name, source }]);
            }
        };
        let (typed, root) = (root.clone(), root.trim_end_matches('/'));
        let mut datasets = self.job.compute(move || sources::discover(&typed)).await?;
        let full_name = |name: &str| format!("{root}/{name}").trim_end_matches('/').to_owned();
        // A pattern for a folder takes all that is in it.
        let matches = |patterns: &[Pattern], name: &str| {
            let full_name = full_name(name);
            let mut names = Path::new(name).ancestors().chain([Path::new(&full_name)]);
            names.any(|name| {
                patterns
                    .iter()
                    .any(|pattern| pattern.matches_path(name) || Path::new(pattern.as_str()) == name)
            })
        };
        let is_wanted = |name: &str| {
            [include, only].iter().all(|patterns| patterns.is_empty() || matches(patterns, name))
                && !matches(exclude, name)
        };
        let found: Roster =
            datasets.iter().map(|dataset| (dataset.key.clone(), dataset.name.clone())).collect();
        datasets.retain(|dataset| is_wanted(&dataset.name));

        let (store, roster) = (self.engine.0.memory.clone(), shelf_name(monitor, root, "\0roster"));
        let (shelf, present, count) = (roster.clone(), found.clone(), found.len());
        let watched: Roster = found.into_iter().filter(|(_, name)| is_run && is_wanted(name)).collect();
        let gone = self.job.compute(move || {
            let names: std::collections::HashSet<&String> = present.values().collect();
            let mut gone = update_roster(&store, &shelf, |roster| {
                // Under the same name and another key, it has only changed its format.
                roster.retain(|key, name| present.contains_key(key) || !names.contains(name));
                roster.extend(watched);
            })?;
            gone.retain(|key, _| !present.contains_key(key));
            Ok(gone)
        });
        let gone = gone.await?.into_iter().filter(|(_, name)| is_wanted(name));
        let target = |name: &str, key: &str, source| Target {
            name: full_name(name),
            shelf: shelf_name(monitor, root, key),
            source,
        };
        let here = datasets
            .into_iter()
            .map(|dataset| target(&dataset.name.clone(), &dataset.key.clone(), Source::Discovered(dataset)));
        let gone =
            gone.map(|(key, name)| target(&name, &key.clone(), Source::Gone { roster: roster.clone(), key }));
        match here.chain(gone).collect::<Vec<_>>() {
            none if none.is_empty() && count > 0 => {
                plan_err!("the patterns leave none of the {count} dataset(s) under '{root}'")
            }
            none if none.is_empty() => plan_err!("there are no datasets under '{root}'"),
            targets => Ok(targets),
        }
    }
}

/// A monitor that is declared again on the same data finds its past.
pub(super) fn shelf_name(monitor: &Monitor, table: &str, part: &str) -> String {
    let version =
        monitor.versioned_by.as_ref().map_or(String::new(), |version| version.to_string().to_lowercase());
    let table = table.trim_start_matches("./").trim_end_matches('/');
    format!("{:016x}", stable_hash(&[&monitor.name.value.to_lowercase(), table, part, &version].join("\0")))
}
