//! The two ways to get a token with no person present: client credentials, and JWT bearer.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use crate::live::address::Address;
use crate::live::link::failure;

/// Salesforce refuses an assertion that lasts much longer.
const ASSERTION_SECONDS: i64 = 180;

pub enum Login {
    Secret { client_id: String, secret: String },
    Key { client_id: String, user: String, audience: String, key: EncodingKey },
}

impl Login {
    pub fn take(address: &mut Address, host: &str) -> Result<Self> {
        let (client_id, secret) = (address.take(&["clientid"]), address.take(&["clientsecret"]));
        let is_sandbox =
            host == "test.salesforce.com" || host.contains(".sandbox.") || host.contains(".scratch.");
        let usual = format!("https://{}.salesforce.com", if is_sandbox { "test" } else { "login" });
        let audience = address.take(&["audience"]).unwrap_or(usual);
        match (
            client_id,
            secret,
            address.take(&["privatekey"]),
            address.user.clone(),
            address.password.clone(),
        ) {
            (Some(client_id), Some(secret), None, _, None)
            | (None, None, None, Some(client_id), Some(secret)) => Ok(Self::Secret { client_id, secret }),
            (Some(client_id), None, Some(path), Some(user), None) => {
                // The option may hold the key itself, by mistake, so it is not repeated.
                let unreadable =
                    |why: String| plan_datafusion_err!("cannot read the file that private_key names: {why}");
                let pem = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
                let key = EncodingKey::from_rsa_pem(&pem)
                    .map_err(|_| unreadable("it is not an RSA key in PEM".into()))?;
                Ok(Self::Key { client_id, user, audience, key })
            }
            _ => plan_err!(
                "the URL needs client_id and client_secret, or else client_id, username and private_key"
            ),
        }
    }

    /// What to post for a token.
    pub fn form(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(match self {
            Self::Secret { client_id, secret } => vec![
                ("grant_type", "client_credentials".into()),
                ("client_id", client_id.clone()),
                ("client_secret", secret.clone()),
            ],
            Self::Key { client_id, user, audience, key } => {
                let expiry = jiff::Timestamp::now().as_second() + ASSERTION_SECONDS;
                let claims = json!({ "iss": client_id, "sub": user, "aud": audience, "exp": expiry });
                let assertion =
                    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key).map_err(failure)?;
                vec![
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".into()),
                    ("assertion", assertion),
                ]
            }
        })
    }
}
