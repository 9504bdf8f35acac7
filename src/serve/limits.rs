//! What one request, and all together, may take. Nothing waits for room.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

pub const CONNECTIONS: usize = 2048;
/// For a request's headers, and again for its body.
pub const PATIENCE: Duration = Duration::from_secs(10);
const BODY_BYTES: usize = 16 << 20;
const ALL_BODIES_BYTES: usize = 128 << 20;
const COLLECTIONS: usize = 512;

pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = serde_json::json!({ "error": self.1 }).to_string();
        let mut response = (self.0, [(header::CONTENT_TYPE, "application/json")], body).into_response();
        let hint = match self.0 {
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(hint.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
        response
    }
}

pub struct Limits {
    bytes: Semaphore,
    collections: Semaphore,
}

/// A body that has come whole, and holds its room until it is dropped.
pub struct Admitted<'a> {
    pub bytes: Vec<u8>,
    _room: [SemaphorePermit<'a>; 2],
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: Semaphore::new(ALL_BODIES_BYTES), collections: Semaphore::new(COLLECTIONS) }
    }
}

impl Limits {
    /// Room is taken as bytes come, so that a slow sender holds little.
    pub async fn admit(&self, body: Body) -> Result<Admitted<'_>, Refusal> {
        let busy = |_| Refusal(StatusCode::TOO_MANY_REQUESTS, "the service is busy; try again".into());
        let check_size = |size: u64| match size > BODY_BYTES as u64 {
            true => Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("a collection may have {} MB", BODY_BYTES >> 20),
            )),
            false => Ok(()),
        };
        check_size(body.size_hint().lower())?;
        let read = async {
            let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
            let mut room = self.bytes.try_acquire_many(0).map_err(busy)?;
            let broken =
                |error| Refusal(StatusCode::BAD_REQUEST, format!("the body cannot be read: {error}"));
            while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
                check_size((bytes.len() + chunk.len()) as u64)?;
                room.merge(self.bytes.try_acquire_many(chunk.len() as u32).map_err(busy)?);
                bytes.extend_from_slice(&chunk);
            }
            Ok(Admitted { bytes, _room: [room, self.collections.try_acquire().map_err(busy)?] })
        };
        let late = |_| {
            Refusal(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body must come within {} seconds", PATIENCE.as_secs()),
            )
        };
        tokio::time::timeout(PATIENCE, read).await.map_err(late)?
    }
}
