//! When the certificates in a PEM file are valid. A key beside them is never looked at.

use events::{Certificate, FileRole};
use rustls_pki_types::{CertificateDer, pem::PemObject};
use x509_cert::{der::Decode, time::Time};

const MAX_CERTIFICATES: usize = 256;

/// All of a CA bundle, and only the leaf of a chain.
pub fn validity(role: FileRole, pem: &[u8]) -> Vec<Certificate> {
    let is_bundle = matches!(role, FileRole::Authority | FileRole::ClientAuthority);
    let seconds = |time: Time| time.to_unix_duration().as_secs() as i64;
    let read = |der: CertificateDer<'_>| {
        let validity = *x509_cert::Certificate::from_der(&der).ok()?.tbs_certificate().validity();
        Some(Certificate {
            role,
            not_before: seconds(validity.not_before),
            not_after: seconds(validity.not_after),
        })
    };
    let certificates = CertificateDer::pem_slice_iter(pem).map_while(Result::ok);
    certificates.take(if is_bundle { MAX_CERTIFICATES } else { 1 }).filter_map(read).collect()
}
