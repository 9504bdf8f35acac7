//! What statements have declared, for as long as the engine lasts.

use std::sync::Arc;

use assay_udfs::Placeholders;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{self, Ident};
use indexmap::IndexMap;

use crate::error::{Explained, suggest};
use crate::live::Attachment;
use crate::syntax::{Check, Declaration, Indicator, Kind, Macro, Monitor, Probe, Suite, Variables};

/// Things by their names in lower case, in the order declared.
type Named<T> = IndexMap<String, Arc<T>>;

#[derive(Default)]
pub(super) struct Declared {
    /// Those from outside the script, which win over its own.
    pub given_variables: Variables,
    pub own_variables: Variables,
    pub suites: Named<Suite>,
    pub probes: Named<Probe>,
    pub indicators: Named<Indicator>,
    pub macros: Named<Macro>,
    pub monitors: Named<Monitor>,
    pub attached: Named<Attachment>,
    /// By their full names. A view is planned again for each use, to see its files as they are then.
    pub views: IndexMap<String, ast::Statement>,
    pub placeholders: Placeholders,
}

/// What `RUN` can run.
#[derive(Clone)]
pub(super) enum Runnable {
    Suite(Arc<Suite>),
    Probe(Arc<Probe>),
    Monitor(Arc<Monitor>),
}

/// These are all run by their names, so no two may share one.
const RUNNABLE: [Kind; 3] = [Kind::Suite, Kind::Probe, Kind::Monitor];

impl Declared {
    pub fn variables(&self) -> Variables {
        self.own_variables.clone().into_iter().chain(self.given_variables.clone()).collect()
    }

    pub fn create(&mut self, declaration: Declaration, replace: bool) -> Result<()> {
        let (kind, name) = (declaration.kind(), declaration.name());
        let key = name.value.to_lowercase();
        let rivals: &[Kind] = if RUNNABLE.contains(&kind) { &RUNNABLE } else { &[kind] };
        if let Some(rival) =
            rivals.iter().find(|&&rival| !(replace && rival == kind) && self.names(rival).contains(&&key))
        {
            let help = (*rival == kind)
                .then(|| format!("CREATE OR REPLACE {} replaces it", kind.word().to_uppercase()));
            return plan_err!("the {} `{}` is there already", rival.word(), name.value)
                .at(name.span)
                .help(help);
        }
        match declaration {
            Declaration::Suite(suite) => drop(self.suites.insert(key, suite.into())),
            Declaration::Probe(probe) => drop(self.probes.insert(key, probe.into())),
            Declaration::Indicator(indicator) => drop(self.indicators.insert(key, indicator.into())),
            Declaration::Monitor(monitor) => drop(self.monitors.insert(key, monitor.into())),
            Declaration::Macro(new) => {
                self.refuse_cycle(&new, &mut vec![key.clone()], &mut Default::default()).at(name.span)?;
                self.macros.insert(key, new.into());
            }
        }
        Ok(())
    }

    pub fn remove(&mut self, kind: Kind, name: &Ident, if_exists: bool) -> Result<()> {
        let key = name.value.to_lowercase();
        let was_there = match kind {
            Kind::Suite => self.suites.shift_remove(&key).is_some(),
            Kind::Probe => self.probes.shift_remove(&key).is_some(),
            Kind::Indicator => self.indicators.shift_remove(&key).is_some(),
            Kind::Monitor => self.monitors.shift_remove(&key).is_some(),
            Kind::Macro => self.macros.shift_remove(&key).is_some(),
        };
        if was_there || if_exists { Ok(()) } else { Err(self.absent(&[kind], name)) }
    }

    /// With the checks of the suites that it is `LIKE`.
    pub fn suite(&self, name: &Ident) -> Result<Arc<Suite>> {
        let suite =
            self.suites.get(&name.value.to_lowercase()).ok_or_else(|| self.absent(&[Kind::Suite], name))?;
        if suite.likes.is_empty() {
            return Ok(Arc::clone(suite));
        }
        let checks = self.checks(suite, &mut Vec::new(), &mut IndexMap::new())?;
        Ok(Arc::new(Suite { checks, likes: Vec::new(), ..Suite::clone(suite) }))
    }

    pub fn monitor(&self, name: &Ident) -> Result<Arc<Monitor>> {
        self.monitors
            .get(&name.value.to_lowercase())
            .cloned()
            .ok_or_else(|| self.absent(&[Kind::Monitor], name))
    }

    pub fn runnable(&self, name: &Ident) -> Result<Runnable> {
        let key = name.value.to_lowercase();
        let in_use = |kind: &Kind| *kind == Kind::Suite || !self.names(*kind).is_empty();
        match (self.probes.get(&key), self.monitors.get(&key)) {
            (Some(probe), _) => Ok(Runnable::Probe(Arc::clone(probe))),
            (_, Some(monitor)) => Ok(Runnable::Monitor(Arc::clone(monitor))),
            _ if self.suites.contains_key(&key) => self.suite(name).map(Runnable::Suite),
            _ => Err(self.absent(&RUNNABLE.into_iter().filter(in_use).collect::<Vec<_>>(), name)),
        }
    }

    /// `path` has the suites that led here, and `known` the checks of those that are done.
    fn checks<'a>(
        &'a self,
        suite: &'a Suite,
        path: &mut Vec<&'a str>,
        known: &mut IndexMap<&'a str, Vec<Check>>,
    ) -> Result<Vec<Check>> {
        let key = |check: &Check| check.name.value.to_lowercase();
        let own: IndexMap<String, Check> =
            suite.checks.iter().map(|check| (key(check), check.clone())).collect();
        let mut taken: IndexMap<String, Check> = IndexMap::new();
        path.push(&suite.name.value);
        for like in &suite.likes {
            let here = |error| {
                crate::Error::placed(
                    &error,
                    &suite.source,
                    datafusion::common::Span::try_from_sqlparser_span(like.span),
                )
            };
            let other = self
                .suites
                .get(&like.value.to_lowercase())
                .ok_or_else(|| here(self.absent(&[Kind::Suite], like)))?;
            let name = other.name.value.as_str();
            if let Some(start) = path.iter().position(|earlier| *earlier == name) {
                let cycle = [&path[start..], &[name]].concat().join(" LIKE ");
                return Err(here(plan_datafusion_err!("the suites form a cycle: {cycle}")).into());
            }
            if !known.contains_key(name) {
                let checks = self.checks(other, path, known)?;
                known.insert(name, checks);
            }
            for check in known[name].iter().filter(|check| !own.contains_key(&key(check))) {
                let is_another = |earlier: Check| {
                    !Arc::ptr_eq(&earlier.source, &check.source) || earlier.name.span != check.name.span
                };
                if taken.insert(key(check), check.clone()).is_some_and(is_another) {
                    let clash = plan_datafusion_err!("two of the suites have a check `{}`", check.name.value);
                    return Err(
                        here(clash.help(Some("one of that name here would override both".into()))).into()
                    );
                }
            }
        }
        path.pop();
        Ok(own.into_values().chain(taken.into_values()).collect())
    }

    /// `path` begins with the macro that is being declared. The others have no cycle among them.
    fn refuse_cycle(
        &self,
        last: &Macro,
        path: &mut Vec<String>,
        seen: &mut std::collections::HashSet<String>,
    ) -> Result<()> {
        for called in last.calls() {
            path.push(called.clone());
            if called == path[0] {
                return plan_err!("the macros would call one another in a cycle: {}", path.join(", "));
            } else if let Some(next) = self.macros.get(&called).filter(|_| seen.insert(called.clone())) {
                self.refuse_cycle(next, path, seen)?;
            }
            path.pop();
        }
        Ok(())
    }

    fn names(&self, kind: Kind) -> Vec<&String> {
        match kind {
            Kind::Suite => self.suites.keys().collect(),
            Kind::Probe => self.probes.keys().collect(),
            Kind::Indicator => self.indicators.keys().collect(),
            Kind::Monitor => self.monitors.keys().collect(),
            Kind::Macro => self.macros.keys().collect(),
        }
    }

    fn absent(&self, kinds: &[Kind], name: &Ident) -> datafusion::error::DataFusionError {
        let words: Vec<&str> = kinds.iter().map(|kind| kind.word()).collect();
        let names: Vec<&String> = kinds.iter().flat_map(|&kind| self.names(kind)).collect();
        let help = suggest(&name.value, &format!("{}s", words.join("s and ")), &names);
        plan_datafusion_err!("there is no {} `{}`", words.join(" or "), name.value).at(name.span).help(help)
    }
}
