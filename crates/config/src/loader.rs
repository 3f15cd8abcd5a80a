use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::diagnostic::Report;
use crate::schema;
use crate::syntax::{Entry, Kind, Reader, Value};
use crate::{Config, ConfigError};

/// Reads a configuration together with command-line flags, or with a given environment.
///
/// ```
/// use gnatwire_config::Loader;
///
/// let loader = Loader::new().environment([("LIMIT", "2MB")]).flag("-p", "port", "5222");
/// let config = loader.parse("port: 4333, max_payload: $LIMIT")?;
/// assert_eq!((config.listen.port, config.broker.max_payload), (5222, 2 << 20));
/// # Ok::<(), gnatwire_config::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Loader {
    environment: Option<BTreeMap<String, String>>,
    flags: Vec<Flag>,
}

#[derive(Clone)]
struct Flag {
    name: String,
    key: String,
    /// Several only for a key that takes a list.
    values: Vec<String>,
}

impl Loader {
    /// A loader with no flags, which looks variables up in the process's environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks variables up in these, and not in the process's environment.
    #[must_use]
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.environment = Some(variables.collect());
        self
    }

    /// Sets `key` over whatever the file says. A key in a block is written like `tls.cert_file`,
    /// and leaves the rest of that block alone. `value` is taken as it stands, with no quotes,
    /// escapes or variables. Errors call the setting by `name`.
    #[must_use]
    pub fn flag(self, name: &str, key: &str, value: &str) -> Self {
        self.list_flag(name, key, [value])
    }

    /// As [`Self::flag`], for a key that takes a list.
    #[must_use]
    pub fn list_flag<'a>(
        mut self,
        name: &str,
        key: &str,
        values: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        self.flags.push(Flag { name: name.into(), key: key.into(), values });
        self
    }

    /// Reads a file and those that it includes.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        self.read(|reader| reader.file(path.as_ref()))
    }

    /// Reads the text of a file. Its includes are relative to the working directory.
    pub fn parse(&self, text: &str) -> Result<Config, ConfigError> {
        self.read(|reader| reader.text(text))
    }

    fn read(
        &self,
        root: impl FnOnce(Reader<'_>) -> Option<Vec<Entry>>,
    ) -> Result<Config, ConfigError> {
        let environment = |name: &str| match &self.environment {
            Some(variables) => variables.get(name).cloned(),
            None => std::env::var(name).ok(),
        };
        let mut report = Report::default();
        let entries = root(Reader::new(&mut report, &environment, schema::may_show_value));
        let mut config = Config::default();
        // Half a tree would make the keys that the other half uses as variables look unknown.
        if let Some(entries) = entries {
            let flags: Vec<Entry> = self.flags.iter().map(|f| f.entry(&mut report)).collect();
            config = schema::read(&entries, &flags, &mut report);
        }
        config.warnings = report.finish()?;
        Ok(config)
    }
}

impl Flag {
    fn entry(&self, report: &mut Report) -> Entry {
        let span = report.sources.add_name(&self.name);
        let text = |text: &String| Value { span, kind: Kind::Text(text.clone()) };
        let value = match &self.values[..] {
            [only] => text(only),
            values => Value { span, kind: Kind::List(values.iter().map(text).collect()) },
        };
        let entry = |key: &str, value| Entry { key: key.into(), span, value, referenced: false };
        let mut keys = self.key.rsplit('.');
        let innermost = entry(keys.next().unwrap_or_default(), value);
        keys.fold(innermost, |inner, key| {
            entry(key, Value { span, kind: Kind::Block(vec![inner]) })
        })
    }
}

// Values are left out, as they may be secrets.
impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags: Vec<&str> = self.flags.iter().map(|flag| flag.name.as_str()).collect();
        f.debug_struct("Loader").field("flags", &flags).finish_non_exhaustive()
    }
}
