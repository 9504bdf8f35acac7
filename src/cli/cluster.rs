//! `assay cluster`: the two kinds of node.

use assay::{Error, Options};

use super::arguments::Node;

#[cfg(feature = "cluster")]
pub async fn run(node: &Node, options: &Options) -> Result<(), Error> {
    use super::console;

    match node {
        Node::Scheduler { listen } => tokio::select! {
            stopped = assay::cluster::scheduler(listen, console::say) => stopped,
            () = console::interruption() => Ok(()),
        },
        Node::Executor { scheduler, listen } => {
            assay::cluster::executor(
                scheduler,
                listen,
                options.threads(),
                options.memory_limit()?,
                console::say,
            )
            .await
        }
    }
}

#[cfg(not(feature = "cluster"))]
pub async fn run(_: &Node, _: &Options) -> Result<(), Error> {
    Err(Error::without_cluster())
}
