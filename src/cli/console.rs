//! Standard error: errors, notices and the progress bar. Also Ctrl-C.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use assay::report::{Alert, printable};
use assay::{Engine, Error, Progress};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use nu_ansi_term::Style;

/// Shorter work shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);
const BAR_TICK: Duration = Duration::from_millis(100);

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn report(error: &Error) {
    say(&error.render(has_colour(&std::io::stderr())));
}

/// There is nowhere to complain to if standard error is closed.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub struct Console {
    progress: Arc<Progress>,
    bar: ProgressBar,
    /// A notice is given once, however many statements read the file.
    noted: RefCell<HashSet<String>>,
    /// What has failed so far, if a webhook is to hear of it.
    pub alert: RefCell<Option<Alert>>,
}

impl Console {
    pub fn new(engine: &Engine) -> Self {
        let bar = ProgressBar::hidden();
        ProgressStyle::with_template("{spinner} {wide_bar} {percent:>3}% {msg}")
            .into_iter()
            .for_each(|style| bar.set_style(style));
        Self {
            progress: Arc::clone(engine.progress()),
            bar,
            noted: RefCell::default(),
            alert: RefCell::default(),
        }
    }

    pub fn alert(&self, add: impl FnOnce(&mut Alert)) {
        if let Some(alert) = &mut *self.alert.borrow_mut() {
            add(alert);
        }
    }

    /// Takes the bar off the screen, and says what the engine has noted. Call it before printing.
    pub fn settle(&self) {
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
        let notices = self
            .progress
            .take_notices()
            .into_iter()
            .filter(|notice| self.noted.borrow_mut().insert(notice.clone()));
        notices.for_each(|notice| self.aside(&format!("note: {notice}")));
    }

    pub fn aside(&self, text: &str) {
        let style = if has_colour(&std::io::stderr()) { Style::new().dimmed() } else { Style::new() };
        say(&style.paint(printable(text)).to_string());
    }

    /// Does the work, with a bar if it is long. `None` if Ctrl-C or a request to end cancelled it.
    pub async fn until_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let outcome = tokio::select! {
            outcome = work => Some(outcome),
            () = interruption() => None,
            () = self.draw_bar(), if std::io::stderr().is_terminal() => None,
        };
        self.settle();
        outcome
    }

    async fn draw_bar(&self) {
        let started = Instant::now();
        tokio::time::sleep(BAR_DELAY).await;
        loop {
            if self.bar.is_hidden() {
                self.bar.reset();
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            let (done, total) = self.progress.bytes();
            self.bar.set_length(total.max(1));
            self.bar.set_message(format!("{:.1} s", started.elapsed().as_secs_f64()));
            self.bar.set_position(done.min(total));
            tokio::time::sleep(BAR_TICK).await;
        }
    }
}

pub async fn interruption() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! {
            Some(()) = terminate.recv() => (),
            Ok(()) = tokio::signal::ctrl_c() => (),
        };
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
