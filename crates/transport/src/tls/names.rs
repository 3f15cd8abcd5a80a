//! Versions, suites, curves and pins, spelled as in nats-server's configuration.

use std::fmt;
use std::str::FromStr;

/// Text that names no version, suite, curve or pin that can be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {wanted}")]
pub struct NameError {
    text: String,
    wanted: String,
    unsupported: bool,
}

impl NameError {
    /// Whether the name is a real suite or curve that rustls leaves out, such as a CBC suite. A list
    /// that has others can do without it.
    pub fn is_unsupported(&self) -> bool {
        self.unsupported
    }
}

/// Defines an enum with a name for each variant, which it shows and is parsed from.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident, $what:literal, $unsupported:expr,
     { $($(#[$attribute:meta])* $variant:ident = $name:literal $(| $alias:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`")] $(#[$attribute])* $variant,)*
        }

        impl FromStr for $type {
            type Err = NameError;

            fn from_str(text: &str) -> Result<Self, NameError> {
                let unsupported: fn(&str) -> bool = $unsupported;
                match text {
                    $($name $(| $alias)? => Ok(Self::$variant),)*
                    _ => Err(NameError {
                        text: text.to_owned(),
                        wanted: format!("a supported {}: {}", $what, [$($name),*].join(", ")),
                        unsupported: unsupported(text),
                    }),
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name,)* })
            }
        }
    };
}

named! {
    /// A version of TLS.
    #[derive(Default)]
    TlsVersion, "TLS version", |_| false, {
        #[default]
        Tls12 = "1.2",
        Tls13 = "1.3",
    }
}

named! {
    /// A cipher suite. All have forward secrecy and authenticated encryption.
    CipherSuite, "cipher suite", is_old_suite, {
        Aes128Gcm = "TLS_AES_128_GCM_SHA256",
        Aes256Gcm = "TLS_AES_256_GCM_SHA384",
        ChaCha20 = "TLS_CHACHA20_POLY1305_SHA256",
        EcdsaAes128Gcm = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
        EcdsaAes256Gcm = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
        EcdsaChaCha20 = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"
            | "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
        RsaAes128Gcm = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        RsaAes256Gcm = "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
        RsaChaCha20 = "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"
            | "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
    }
}

named! {
    /// A key exchange.
    Curve, "curve", |name| name == "CurveP521" || name.contains("MLKEM"), {
        X25519 = "X25519",
        P256 = "CurveP256",
        P384 = "CurveP384",
    }
}

fn is_old_suite(name: &str) -> bool {
    name.starts_with("TLS_RSA_WITH_")
        || name.starts_with("TLS_ECDHE_") && (name.contains("_CBC_") || name.contains("_RC4_"))
}

/// The SHA-256 of a certificate's public key (its DER `SubjectPublicKeyInfo`), written in hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyPin(pub [u8; 32]);

impl FromStr for KeyPin {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let digit = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
        let bytes: Option<Vec<u8>> = (text.as_bytes().chunks(2))
            .map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?))
            .collect();
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or_else(|| NameError {
            text: text.to_owned(),
            wanted: "the SHA-256 of a public key, as 64 hex digits".to_owned(),
            unsupported: false,
        })
    }
}

impl fmt::Display for KeyPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for KeyPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_that_is_left_out_is_told_from_a_misspelt_one() {
        let error = |name: &str| name.parse::<CipherSuite>().unwrap_err();
        assert!(error("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA").is_unsupported());
        assert!(!error("TLS_AES_128").is_unsupported());
        assert!(error("TLS_AES_128").to_string().contains("TLS_AES_128_GCM_SHA256"));
        assert_eq!("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305".parse(), Ok(CipherSuite::RsaChaCha20));
    }

    #[test]
    fn a_pin_is_exactly_64_hex_digits() {
        let pin = "aB".repeat(32);
        assert_eq!(pin.parse::<KeyPin>().unwrap().to_string(), pin.to_lowercase());
        for wrong in [&pin[1..], &pin[2..], &format!("{pin}00"), &"é".repeat(32), &"+1".repeat(32)]
        {
            assert!(wrong.parse::<KeyPin>().is_err(), "{wrong}");
        }
    }
}
