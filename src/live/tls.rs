//! How far a connection is encrypted and its server verified: fully, unless it is to this machine
//! or its URL says otherwise.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::address::Address;
use super::link::failure;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Mode {
    Off,
    /// Encrypted if the server offers it.
    Preferred,
    Unverified,
    /// The certificate is verified, but not that it is this host's.
    AnyHost,
    Verified,
}

#[derive(Debug, Clone)]
pub struct Tls {
    pub mode: Mode,
    /// In place of the system's.
    roots: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    /// Takes the options of libpq, of MySQL's and MariaDB's clients, and of their JDBC drivers.
    pub fn take(address: &mut Address) -> Result<Self> {
        // Some drivers ask for the process's provider, and there is more than one in the build.
        let _ = aws_lc_rs::default_provider().install_default();
        let roots = address.take(&["sslrootcert", "sslca", "serversslcert"]);
        let is_on = address.flag(&["ssl", "usessl", "requiressl"])?;
        let verifies = address.flag(&["verifyservercertificate"])?;
        let trusts = address.flag(&["trustservercertificate"])?;
        let named = address.take(&["sslmode"]).map(|mode| mode.to_lowercase().replace('_', "-"));
        let mode = match named.as_deref() {
            Some("disable" | "disabled") => Mode::Off,
            Some("allow" | "prefer" | "preferred") => Mode::Preferred,
            Some("require" | "required") if roots.is_some() => Mode::AnyHost,
            Some("require" | "required" | "trust") => Mode::Unverified,
            Some("verify-ca") => Mode::AnyHost,
            Some("verify-full" | "verify-identity") => Mode::Verified,
            Some(_) => {
                return plan_err!("sslmode must be disable, prefer, require, verify-ca or verify-full");
            }
            None if is_on == Some(false) => Mode::Off,
            None if verifies == Some(false) || trusts == Some(true) => Mode::Unverified,
            None if is_on.is_none() && roots.is_none() && address.is_loopback() => Mode::Off,
            None => Mode::Verified,
        };
        let (certificate, key) = (address.take(&["sslcert"]), address.take(&["sslkey"]));
        let identity =
            certificate.map(|certificate| (PathBuf::from(&certificate), key.unwrap_or(certificate).into()));
        Ok(Self { mode, roots: roots.filter(|roots| roots != "system").map(PathBuf::from), identity })
    }

    /// The authorities that a server's certificate may come from.
    pub fn roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        self.roots.as_ref().map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
    }

    pub fn client_config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut chain = None;
        if self.mode >= Mode::AnyHost {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.roots()?);
            let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
            chain = Some(builder.build().map_err(failure)?);
        }
        let verifier =
            Verifier { chain, checks_host: self.mode == Mode::Verified, provider: Arc::clone(&provider) };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder =
            builder.map_err(failure)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, &error))?;
        builder.with_client_auth_cert(certificates(certificate)?, key).map_err(failure)
    }
}

fn certificates(path: &PathBuf) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read.map_err(|error| unreadable(path, &error))? {
        none if none.is_empty() => Err(unreadable(path, &"it has no PEM certificate")),
        some => Ok(some),
    }
}

fn unreadable(path: &std::path::Path, cause: &dyn std::fmt::Display) -> datafusion::error::DataFusionError {
    plan_datafusion_err!("cannot read '{}': {cause}", path.display())
}

/// The usual verifier, less what the mode leaves out.
#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<WebPkiServerVerifier>>,
    checks_host: bool,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self
            .chain
            .as_ref()
            .map(|chain| chain.verify_server_cert(certificate, intermediates, host, ocsp, now))
        {
            Some(Err(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
                if !self.checks_host =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict.unwrap_or(Ok(ServerCertVerified::assertion())),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
