//! Runs a monitor at the start, and then at its interval.

use std::sync::Arc;
use std::time::Duration;

use assay::report::{Alert, summary};
use assay::{Error, Status, quoted_name};
use tokio::time::MissedTickBehavior;

use super::Service;

pub async fn keep_running(service: Arc<Service>, monitor: String, every: Duration, webhook: Option<String>) {
    let (mut clock, mut last_findings) = (tokio::time::interval(every), String::new());
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        clock.tick().await;
        let run = async {
            let mut alert = webhook.as_deref().map(Alert::new).transpose()?;
            let results = service.engine.execute(&format!("RUN {}", quoted_name(&monitor))).await?;
            for results in &results {
                service.metrics.add_monitor_run(&monitor, results.status);
                results
                    .batches
                    .iter()
                    .for_each(|batch| (service.log)(&format!("{monitor}: {}", summary(batch))));
                alert
                    .iter_mut()
                    .for_each(|alert| results.batches.iter().for_each(|batch| alert.add_results(batch)));
            }
            // The same findings are not sent again and again.
            if let Some(alert) = alert.filter(|alert| alert.subjects() != last_findings) {
                let subjects = alert.subjects();
                alert.send().await.map(|()| last_findings = subjects)?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = run.await {
            service.metrics.add_monitor_run(&monitor, Status::Error);
            (service.log)(&format!("{monitor}: {error}"));
        }
        service.engine.progress().take_notices();
    }
}
