//! Accepts connections. axum's own loop has no limit on their number, or on the time that headers may take.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tower_service::Service;

use super::limits::{CONNECTIONS, PATIENCE};

/// How long requests may take to finish, once the service is to end.
const GRACE: Duration = Duration::from_secs(25);

pub async fn serve(listener: TcpListener, router: Router, end: impl Future<Output = ()>) {
    // Each connection holds a receiver, so this also counts them.
    let (ending, mut end) = (watch::Sender::new(()), pin!(end));
    loop {
        tokio::select! {
            () = &mut end => break,
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) if ending.receiver_count() >= CONNECTIONS => {
                    drop(tokio::spawn(refuse(stream, "429 Too Many Requests", "there are too many connections")));
                }
                Ok((stream, _)) => drop(tokio::spawn(converse(stream, router.clone(), ending.subscribe()))),
                // The process has no file to spare, until a connection ends.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
        }
    }
    drop(listener);
    ending.send_replace(());
    drop(tokio::time::timeout(GRACE, ending.closed()).await);
}

async fn converse(mut stream: TcpStream, router: Router, mut ending: watch::Receiver<()>) {
    drop(stream.set_nodelay(true));
    let outcome = {
        let service = hyper::service::service_fn(|request| router.clone().call(request));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            outcome = &mut connection => outcome,
            _ = ending.changed() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    match outcome {
        Err(error) if error.is_timeout() => {
            refuse(stream, "408 Request Timeout", "no request came in time").await
        }
        _ => drain(stream).await,
    }
}

async fn refuse(mut stream: TcpStream, status: &str, why: &str) {
    let body = serde_json::json!({ "error": why }).to_string();
    let head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length");
    drop(stream.write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes()).await);
    drain(stream).await;
}

/// To close with bytes unread would reset the connection, and the client might never see why it was refused.
async fn drain(mut stream: TcpStream) {
    drop(stream.shutdown().await);
    drop(
        tokio::time::timeout(Duration::from_secs(1), tokio::io::copy(&mut stream, &mut tokio::io::sink()))
            .await,
    );
}
