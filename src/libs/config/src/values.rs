//! Values as people write them: a scalar for a list of one, a number with or without quotes.

use std::any::Any;
use std::fmt;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use serde::de::{self, Deserializer, SeqAccess, Visitor};

/// What was written. Also the type to name in `#[schemars(with = …)]`.
#[derive(Debug, Clone, schemars::JsonSchema)]
#[schemars(untagged, inline)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// For `#[serde(deserialize_with = …)]`.
pub fn one_or_many<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    Ok(match de::Deserialize::deserialize(from)? {
        OneOrMany::One(item) => vec![item],
        OneOrMany::Many(items) => items,
    })
}

/// For `#[serde(deserialize_with = …)]`: a scalar, read as the flag of the same name is.
pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display + 'static>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let text: String = de::Deserialize::deserialize(from)?;
    parse(&text).map(Some)
}

/// The same, for a key that may be left without a value.
pub fn parsed_or_null<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display + 'static>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let text: Option<String> = de::Deserialize::deserialize(from)?;
    text.as_deref().map(parse).transpose()
}

fn parse<T: FromStr<Err: fmt::Display + 'static>, E: de::Error>(text: &str) -> Result<T, E> {
    text.parse().map_err(|error: T::Err| {
        let of_number = (&error as &dyn Any).downcast_ref().map(ParseIntError::kind);
        let problem = match of_number {
            Some(IntErrorKind::Zero) => "expected a number of at least 1".to_owned(),
            Some(IntErrorKind::PosOverflow) => "the number is too large".to_owned(),
            Some(_) => "expected a whole number".to_owned(),
            None => error.to_string(),
        };
        E::custom(format!("{problem} (found `{text}`)"))
    })
}

/// The type to name in `#[schemars(with = …)]` for such a scalar.
#[derive(schemars::JsonSchema)]
#[schemars(untagged, inline)]
pub enum TextOrNumber {
    Text(String),
    Number(f64),
}

// Not `#[serde(untagged)]`, which loses the line and the message of an error.
impl<'de, T: FromStr<Err: fmt::Display>> de::Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut items = Vec::new();
        let mut add = |text: &str| {
            text.parse().map(|item| items.push(item)).map_err(|error: T::Err| error.to_string())
        };
        let is_list = Items(&mut add).read(from)?;
        Ok(items.pop_if(|_| !is_list).map_or(Self::Many(items), Self::One))
    }
}

/// Hands on each text, and says whether they were in a list. One copy of the YAML reader then
/// serves every type of item, which keeps the binaries small.
struct Items<'a>(&'a mut dyn FnMut(&str) -> Result<(), String>);

impl Items<'_> {
    #[inline(never)]
    fn read<'de, D: Deserializer<'de>>(self, from: D) -> Result<bool, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, or a list of texts (put quotes around a number or a word such as true)")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<bool, E> {
        self.0(text).map(|()| false).map_err(E::custom)
    }

    fn visit_unit<E: de::Error>(self) -> Result<bool, E> {
        Err(E::custom("a value is missing; write [] for none"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<bool, A::Error> {
        while let Some(text) = list.next_element::<String>()? {
            self.0(&text).map_err(de::Error::custom)?;
        }
        Ok(true)
    }
}
