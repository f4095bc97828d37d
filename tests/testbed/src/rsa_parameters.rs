//! `.credentials_rsaparams`: a runner's RSA key, in the form of .NET's `RSAParameters`.

use std::collections::BTreeMap;

use anyhow::Context;
use aws_lc_rs::{encoding::AsDer, rsa};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// Where the PKCS#1 key begins inside a PKCS#8 RSA key.
pub const PKCS8_HEADER: usize = 26;

/// The fields of a 2048-bit key in the order of PKCS#1, each with the length in bytes that .NET demands.
const FIELDS: [(&str, usize); 8] = [
    ("modulus", 256),
    ("exponent", 3),
    ("d", 256),
    ("p", 128),
    ("q", 128),
    ("dp", 128),
    ("dq", 128),
    ("inverseQ", 128),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct RsaParameters(BTreeMap<String, String>);

impl RsaParameters {
    pub fn generate() -> anyhow::Result<Self> {
        let pkcs8 = rsa::KeyPair::generate(rsa::KeySize::Rsa2048)?.as_der()?;
        Self::from_pkcs1(&pkcs8.as_ref()[PKCS8_HEADER..]).context("the new key is not PKCS#1")
    }

    /// Random numbers of the right lengths. A true key would cost every pod CPU, and the simulator checks no signature.
    pub fn random() -> Self {
        let random = |length| BASE64_STANDARD.encode((0..length).map(|_| fastrand::u8(1..)).collect::<Vec<_>>());
        Self(FIELDS.into_iter().map(|(name, length)| (name.into(), random(length))).collect())
    }

    pub fn is_well_formed(&self) -> bool {
        let length_of = |name: &str| Some(BASE64_STANDARD.decode(self.0.get(name)?).ok()?.len());
        FIELDS.into_iter().all(|(name, length)| length_of(name) == Some(length))
    }

    fn from_pkcs1(mut der: &[u8]) -> Option<Self> {
        let mut integers = take_value(&mut der)?;
        let _version = take_value(&mut integers)?;
        let field = |(name, length): (&str, usize)| {
            // DER drops a number's leading zeros, and adds one before a high bit.
            let padded = [&vec![0; length], take_value(&mut integers)?].concat();
            Some((name.into(), BASE64_STANDARD.encode(&padded[padded.len() - length..])))
        };
        FIELDS.into_iter().map(field).collect::<Option<_>>().map(Self)
    }
}

/// Takes one DER element off the front of `der`, and returns its content.
fn take_value<'a>(der: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = match *der {
        [_, 0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
        [_, 0x81, length, rest @ ..] | [_, length @ ..=0x7f, rest @ ..] => (u16::from(*length), rest),
        _ => return None,
    };
    let (value, rest) = rest.split_at_checked(length.into())?;
    *der = rest;
    Some(value)
}
