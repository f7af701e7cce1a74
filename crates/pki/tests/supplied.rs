#![cfg(test)]

use std::time::{Duration, SystemTime};

use valkey_operator_pki::{Flaw, Supplied, pem};

/// Made by OpenSSL for tests alone, and good for `db.test` until 2126.
const ROOT: &str = include_str!("fixtures/root.crt");
const INTERMEDIATE: &str = include_str!("fixtures/intermediate.crt");
const RSA: &str = include_str!("fixtures/rsa.crt");
const PKCS1: &str = include_str!("fixtures/rsa-pkcs1.key");
const PKCS8: &str = include_str!("fixtures/rsa-pkcs8.key");
const SELF_SIGNED: &str = include_str!("fixtures/self-signed.crt");
const SEC1: &str = include_str!("fixtures/self-signed-sec1.key");

fn year(year: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs((year - 1970) * 365 * 24 * 3600)
}

fn vet(certificate: &str, key: &str, ca: Option<&str>) -> Result<Supplied, Flaw> {
    Supplied::vet(certificate, key, ca, &["db.test".to_owned()], year(2030))
}

#[test]
fn every_way_of_storing_a_chain_gives_the_same() {
    let tidy = vet(&[RSA, INTERMEDIATE].concat(), PKCS1, Some(ROOT)).unwrap();
    let chains = [
        [RSA, INTERMEDIATE].concat().replace('\n', "\r\n"),
        format!("\u{feff}{RSA}issuer=é\n\n{}", INTERMEDIATE.trim_end()),
        [INTERMEDIATE, PKCS1, RSA].concat(),
        [RSA, INTERMEDIATE].concat().replace('\n', " \n    "),
    ];
    for chain in chains {
        assert_eq!(
            vet(&chain, &[RSA, PKCS1].concat(), Some(&[PKCS1, ROOT].concat())).unwrap(),
            tidy,
            "{chain}"
        );
    }
    assert_eq!(vet(&[RSA, INTERMEDIATE, ROOT].concat(), PKCS8, None).unwrap().ca, ROOT);
    assert_eq!(vet(SELF_SIGNED, SEC1, None).unwrap().ca, SELF_SIGNED);
}

#[test]
fn each_flaw_is_named() {
    let chain = [RSA, INTERMEDIATE].concat();
    let at =
        |time, name: &str| Supplied::vet(&chain, PKCS1, Some(ROOT), &[name.to_owned()], year(time));
    let flaws = [
        (vet("", PKCS1, Some(ROOT)), "tls.crt is unusable"),
        (vet(&chain[..600], PKCS1, Some(ROOT)), "tls.crt is unusable"),
        (
            vet(&chain, &PKCS8.replace("PRIVATE", "ENCRYPTED PRIVATE"), Some(ROOT)),
            "without a passphrase",
        ),
        (vet(&chain, SEC1, Some(ROOT)), "is not the key"),
        (vet(&chain, PKCS1, None), "has no ca.crt"),
        (vet(RSA, PKCS1, Some(ROOT)), "not a server's from its ca.crt"),
        (at(2200, "db.test"), "expired on 2126"),
        (at(2000, "db.test"), "not valid before"),
        (at(2030, "other.test"), "lacks the names other.test"),
    ];
    for (outcome, words) in flaws {
        let flaw = outcome.unwrap_err().to_string();
        assert!(flaw.contains(words), "{flaw}");
    }
}

#[test]
fn a_ca_that_clients_use_too_is_not_limited_to_servers() {
    assert_eq!(pem::trust_bundle(ROOT, ROOT), ROOT);
    assert!(pem::trust_bundle(ROOT, SELF_SIGNED).ends_with("-----END TRUSTED CERTIFICATE-----\n"));
}

#[test]
fn an_authority_that_openssl_would_refuse_is_refused() {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
    };

    let now = std::time::SystemTime::now();
    let issue = |is_ca, last_year| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "issuer");
        (params.is_ca, params.not_after) = (is_ca, date_time_ymd(last_year, 1, 1));
        let (issuer, key) = (
            CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
            KeyPair::generate().unwrap(),
        );
        let leaf = CertificateParams::new(["db".to_owned()])
            .unwrap()
            .signed_by(&key, &issuer)
            .unwrap()
            .pem();
        (
            Supplied::vet(&leaf, &key.serialize_pem(), Some(&issuer.pem()), &[], now),
            issuer.pem(),
            leaf,
        )
    };
    let authority = IsCa::Ca(BasicConstraints::Unconstrained);
    let ((sound, root, leaf), (expired, old_root, _)) =
        (issue(authority, 2200), issue(authority, 2001));
    assert_eq!(
        sound.unwrap().summary().unwrap().expires,
        date_time_ymd(2200, 1, 1).unix_timestamp()
    );
    for flawed in [expired, issue(IsCa::ExplicitNoCa, 2200).0] {
        assert!(flawed.unwrap_err().to_string().contains("may not sign"));
    }
    assert_eq!(
        [root, old_root, leaf]
            .map(|ca| valkey_operator_pki::vet_client_authority(&ca, now).is_ok()),
        [true, false, false]
    );
}
