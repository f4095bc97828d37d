//! What an administrator says that resources cost.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Prices {
    #[serde(default)]
    pub currency: Currency,
    pub cpu_hour: Price,
    pub memory_gib_hour: Price,
    #[serde(default)]
    pub gpu_hour: Price,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Price(pub f64);

impl TryFrom<f64> for Price {
    type Error = String;

    fn try_from(price: f64) -> Result<Self, String> {
        let refusal = || format!("{price} is not a price; write a number from 0 to a billion, such as 0.04");
        (0.0..=1e9).contains(&price).then_some(Self(price)).ok_or_else(refusal)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Currency(pub String);

impl Default for Currency {
    fn default() -> Self {
        Self("USD".into())
    }
}

impl TryFrom<String> for Currency {
    type Error = &'static str;

    fn try_from(code: String) -> Result<Self, Self::Error> {
        let is_code = code.len() == 3 && code.bytes().all(|letter| letter.is_ascii_alphabetic());
        is_code.then(|| Self(code.to_uppercase())).ok_or("a currency is a code of three letters, such as EUR")
    }
}
