//! The URL of a server, as drivers and JDBC write it. Its errors never repeat it.

use std::time::Duration;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use percent_encoding::percent_decode_str;

use crate::secrets::is_secret_name;

use crate::secrets::is_loopback;

pub const CONNECT_TIME: Duration = Duration::from_secs(10);

/// `[user[:password]@]host[:port][,...][/path][?name=value&...]`, decoded.
#[derive(Default)]
pub struct Address {
    pub user: Option<String>,
    pub password: Option<String>,
    pub hosts: Vec<(String, Option<u16>)>,
    pub path: Option<String>,
    /// Names are in lower case, with no `-` or `_`.
    options: Vec<(String, String)>,
    is_jdbc: bool,
}

impl Address {
    /// `rest` is what follows `scheme://`.
    pub fn parse(rest: &str, is_jdbc: bool) -> Result<Self> {
        let (main, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = main.split_once('/').unwrap_or((main, ""));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let options: Vec<(&str, &str)> = (options.split('&').filter(|pair| !pair.is_empty()))
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .collect();
        let hosts: Option<Vec<_>> =
            hosts.split(',').filter(|host| !host.is_empty()).map(host_and_port).collect();
        let is_misread = path.contains('@') || options.iter().any(|(name, _)| name.contains('@'));
        let Some(hosts) = hosts.filter(|_| !is_misread) else {
            return plan_err!(
                "the URL is not scheme://user:password@host:port/database; in a password, write / as %2F and ? as %3F"
            );
        };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let given = |text: &str| Some(decoded(text)).filter(|text| !text.is_empty());
        let option =
            |&(name, value): &(&str, &str)| (name.to_lowercase().replace(['-', '_'], ""), decoded(value));
        let mut address = Self {
            hosts,
            path: given(path),
            options: options.iter().map(option).collect(),
            is_jdbc,
            ..Self::default()
        };
        address.user = address.take(&["user", "username"]).or(given(user));
        address.password = address.take(&["password"]).or(given(password));
        Ok(address)
    }

    /// The value of the option with any of these names.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        self.options.extract_if(.., |(name, _)| names.contains(&name.as_str())).last().map(|(_, value)| value)
    }

    pub fn flag(&mut self, names: &[&str]) -> Result<Option<bool>> {
        let read = |value: String| match value.to_lowercase().as_str() {
            "" | "true" | "1" | "yes" => Ok(true),
            "false" | "0" | "no" => Ok(false),
            _ => plan_err!("the URL's `{}` must be true or false", names[0]),
        };
        self.take(names).map(read).transpose()
    }

    pub fn number(&mut self, name: &str) -> Result<Option<u64>> {
        let wrong = |_| plan_datafusion_err!("the URL's `{name}` must be a whole number");
        self.take(&[name]).map(|value| value.parse().map_err(wrong)).transpose()
    }

    /// `unit` is what the number in the URL counts.
    pub fn connect_time(&mut self, unit: Duration) -> Result<Duration> {
        let given = self.number("connecttimeout")?.filter(|&count| count > 0);
        Ok(given.map_or(CONNECT_TIME, |count| unit * count.min(u32::MAX.into()) as u32))
    }

    pub fn secrets(&self) -> Vec<String> {
        let options = self.options.iter().filter(|(name, _)| is_secret_name(name));
        self.password.iter().chain(options.map(|(_, value)| value)).cloned().collect()
    }

    pub fn is_loopback(&self) -> bool {
        self.hosts.iter().all(|(host, _)| is_loopback(host))
    }

    /// Refuses any option that was not taken, but for those that tune a JDBC driver.
    pub fn finish(&self) -> Result<()> {
        match self.options.first().filter(|_| !self.is_jdbc) {
            // It may be the rest of a password.
            Some(_) if !self.secrets().is_empty() || self.options[0].1.is_empty() => {
                plan_err!("the URL has an option that is not known; in a password, write & as %26")
            }
            Some((name, _)) => plan_err!("the URL has the option `{name}`, which is not known"),
            None => Ok(()),
        }
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn host_and_port(text: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (text, None),
    };
    Some((decoded(host.trim_matches(['[', ']'])), port))
}
