//! The options of a request: a URL's query, or the JSON body of a system request. nats-server spells
//! many differently in the two, so each is looked up by all of its names.

use std::collections::HashMap;
use std::str::FromStr;

use serde_json::{Map, Value};

#[derive(Debug, Default)]
pub(crate) struct Params(HashMap<String, Vec<String>>);

impl Params {
    pub(crate) fn from_query(query: HashMap<String, String>) -> Self {
        Self(query.into_iter().map(|(name, value)| (name, vec![value])).collect())
    }

    pub(crate) fn from_json(body: &[u8]) -> Result<Self, String> {
        let text = |value| match value {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        };
        let texts = |(name, value)| match value {
            Value::Array(values) => (name, values.into_iter().filter_map(text).collect()),
            value => (name, text(value).into_iter().collect()),
        };
        if body.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let fields: Option<Map<_, _>> =
            serde_json::from_slice(body).map_err(|error| format!("invalid JSON: {error}"))?;
        Ok(Self(fields.into_iter().flatten().map(texts).collect()))
    }

    pub(crate) fn list(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// An empty value counts as none.
    pub(crate) fn get(&self, names: &[&str]) -> Option<&str> {
        names.iter().flat_map(|name| self.list(name)).map(String::as_str).find(|it| !it.is_empty())
    }

    pub(crate) fn text(&self, names: &[&str]) -> Option<String> {
        self.get(names).map(str::to_owned)
    }

    pub(crate) fn count<T: FromStr + Default + PartialEq>(
        &self,
        name: &str,
    ) -> Result<Option<T>, String> {
        let parse =
            |text: &str| text.parse().map_err(|_| format!("{name} {text:?} is not a count"));
        // Go's clients send zero for what is not set.
        Ok(self.get(&[name]).map(parse).transpose()?.filter(|count| *count != T::default()))
    }

    /// Whether any of these is on.
    pub(crate) fn switch(&self, names: &[&str]) -> Result<bool, String> {
        names.iter().try_fold(false, |is_on, name| {
            match &*self.get(&[name]).unwrap_or("0").to_ascii_lowercase() {
                "0" | "f" | "false" => Ok(is_on),
                "1" | "t" | "true" => Ok(true),
                other => Err(format!("{name} {other:?} is not true or false")),
            }
        })
    }
}
