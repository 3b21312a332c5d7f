//! The values that must never be shown, and their removal from text.
//!
//! Masking `1` or `prod` wherever those letters occur would ruin a plan, and the pattern of masks would give the
//! value away. So the shorter a secret is, the more its surroundings must look like a printed value: see [`Reach`].

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// From this many bytes on, a secret is masked anywhere.
const LONG: usize = 8;
/// From this many bytes on, a secret is masked as a word.
const WORD: usize = 4;
/// From this many bytes on, a secret is no ordinary word, as `postgres` would be.
const UNUSUAL: usize = 16;
/// The finder takes far more memory than its forms. So a larger secret gets only the usual ones, and so do those that
/// come after the second number of bytes.
const MOST_TRANSFORMED: (usize, usize) = (8 << 10, 256 << 10);

/// A set of secret values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// Every way in which one of them may be written.
    forms: BTreeMap<String, Reach>,
    /// How many bytes of the values have transformed forms.
    #[serde(skip)]
    transformed: usize,
    #[serde(skip)]
    finder: OnceLock<Option<(AhoCorasick, Vec<Reach>)>>,
}

/// Where a form is masked. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Reach {
    /// As a whole line.
    Line,
    /// As a whole string.
    Quoted,
    /// As a whole number or bool.
    Bare,
    /// As a word, except in the names of resources and attributes.
    Word,
    Anywhere,
}

impl Secrets {
    /// What stands in place of a secret.
    pub const MASK: &str = "(sensitive)";

    pub fn add(&mut self, value: &str) {
        self.add_from(value, None);
    }

    /// Adds a file that nobody picked as a secret. It may be a user's name, or share lines with all files of its kind.
    /// So an ordinary word counts only as a word, and a line only from `shortest_line` bytes on.
    pub fn add_file(&mut self, text: &str, shortest_line: usize) {
        self.add_from(text, Some(shortest_line));
    }

    /// `file` is the shortest line, if the value is from a file.
    fn add_from(&mut self, value: &str, file: Option<usize>) {
        let trimmed = value.trim();
        if trimmed.is_empty() || !self.values.insert(value.to_owned()) {
            return;
        }
        self.values.insert(trimmed.to_owned());
        let is_ordinary = trimmed.len() < UNUSUAL && trimmed.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
        let reach = match trimmed {
            "true" | "false" | "null" => Reach::Quoted,
            _ if trimmed.len() >= LONG && !(file.is_some() && is_ordinary) => Reach::Anywhere,
            _ if trimmed.len() >= WORD => Reach::Word,
            _ => Reach::Quoted,
        };
        self.add_escaped(trimmed, reach);
        if reach >= Reach::Word {
            self.add_form(STANDARD.encode(value), Reach::Anywhere);
            self.add_form(STANDARD.encode(trimmed), Reach::Anywhere);
        }
        if trimmed.len() <= MOST_TRANSFORMED.0 && self.transformed <= MOST_TRANSFORMED.1 {
            self.transformed += trimmed.len();
            self.add_transformed(trimmed, reach);
        }
        // The engines indent a text of several lines, and show only the lines that changed.
        let counts = |line: &&str| file.is_none_or(|shortest| line.len() >= shortest && !is_boilerplate(line));
        for line in trimmed.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric)).filter(counts) {
            self.add_escaped(line, if line.len() >= LONG { reach } else { Reach::Line });
        }
        // They also print a JSON document field by field.
        if trimmed.starts_with(['{', '['])
            && let Ok(mut document) = serde_json::from_str::<Value>(trimmed)
        {
            if let Some(fields) = document.as_object_mut().filter(|fields| is_google_credential(fields)) {
                fields.retain(|name, _| !PUBLIC_IN_GOOGLE_CREDENTIALS.contains(&name.as_str()));
            }
            self.add_value_from(&document, file);
        }
        if let Some(password) = trimmed.contains("://").then(|| password_in(trimmed)).flatten() {
            self.add(&password);
        }
    }

    /// Adds every string in `value`, and every number that is long enough to be told from others.
    pub fn add_value(&mut self, value: &Value) {
        self.add_value_from(value, None);
    }

    fn add_value_from(&mut self, value: &Value, file: Option<usize>) {
        match value {
            Value::String(text) => self.add_from(text, file),
            Value::Number(number) if number.to_string().len() >= WORD => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_value_from(item, file)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_value_from(field, file)),
            _ => {}
        }
    }

    /// Adds a number or bool that the engine does not know to be secret, and so prints without quotes.
    pub fn add_bare(&mut self, value: &str) {
        self.add(value);
        self.add_form(value.trim().to_owned(), Reach::Bare);
    }

    pub fn extend(&mut self, other: &Self) {
        self.values.extend(other.values.iter().cloned());
        other.forms.iter().for_each(|(form, reach)| self.add_form(form.clone(), *reach));
    }

    /// Those that are too long to stand anywhere by chance.
    pub fn unmistakable(mut self) -> Self {
        self.values.retain(|value| value.len() >= LONG && self.forms.get(value.trim()) != Some(&Reach::Word));
        self.forms.retain(|_, reach| *reach == Reach::Anywhere);
        Self { finder: OnceLock::new(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Whether the whole of `value` is a secret, however short.
    pub fn contains(&self, value: &str) -> bool {
        self.values.contains(value)
    }

    /// Whether showing `value` would show a secret.
    pub fn are_in(&self, value: &Value) -> bool {
        let in_text = |text: &str| self.contains(text) || self.redact(text) != text;
        match value {
            Value::Null => false,
            Value::String(text) => in_text(text),
            Value::Array(items) => items.iter().any(|item| self.are_in(item)),
            Value::Object(fields) => fields.iter().any(|(key, field)| in_text(key) || self.are_in(field)),
            bare => self.forms.get(&bare.to_string()).is_some_and(|reach| *reach >= Reach::Bare),
        }
    }

    /// `text` with every secret in it masked.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask(text, |line| NAMES.find(line).map_or(0, |names| names.end()))
    }

    /// The same for the address of a resource or an attribute.
    pub fn redact_address<'a>(&self, address: &'a str) -> Cow<'a, str> {
        self.mask(address, str::len)
    }

    /// What the engines' functions make of a secret, where that can be undone.
    fn add_transformed(&mut self, text: &str, reach: Reach) {
        let in_url: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
        // The engines' `urlencode` differs from a form's in these two.
        let in_url = in_url.replace('*', "%2A").replace("%7E", "~");
        self.add_form(in_url.replace('+', "%20"), reach);
        self.add_form(in_url, reach);
        if reach == Reach::Anywhere {
            // Inside a longer text it may begin anywhere in a group of three bytes, and its whole groups stay the same.
            for bytes in (0..3).map(|skipped| &text.as_bytes()[skipped..]) {
                self.add_form(STANDARD.encode(&bytes[..bytes.len() / 3 * 3]), Reach::Anywhere);
            }
        }
        if text.len() >= UNUSUAL && !text.contains('\n') {
            self.add_escaped(&text.to_uppercase(), reach);
            self.add_escaped(&text.to_lowercase(), reach);
        }
    }

    fn add_escaped(&mut self, text: &str, reach: Reach) {
        let quoted = Value::from(text).to_string();
        let json = &quoted[1..quoted.len() - 1];
        let go = json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        let hcl = json.replace("${", "$${").replace("%{", "%%{");
        // A provisioner's command is quoted once more, and so is a document inside a string.
        let twice = json.replace('\\', "\\\\").replace('"', "\\\"");
        // A diagnostic is wrapped at spaces, so text is searched with its line breaks turned into spaces.
        for form in [text.replace('\n', " "), json.to_owned(), go, hcl, twice] {
            self.add_form(form, reach);
        }
    }

    fn add_form(&mut self, form: String, reach: Reach) {
        if !form.is_empty() {
            let known = self.forms.entry(form).or_insert(reach);
            *known = reach.max(*known);
            self.finder = OnceLock::new();
        }
    }

    /// `names_in` says how many of a line's first bytes are names and not values.
    fn mask<'a>(&self, text: &'a str, names_in: impl Fn(&str) -> usize) -> Cow<'a, str> {
        if self.forms.is_empty() {
            return text.into();
        }
        let build = || {
            let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(self.forms.keys());
            Some((finder.ok()?, self.forms.values().copied().collect()))
        };
        let Some((finder, reaches)) = self.finder.get_or_init(build) else { return Self::MASK.into() };
        let mut spans: Vec<Range<usize>> = Vec::new();
        let (mut line, mut names) = (0..0, 0);
        // A plan's JSON is one line, and too large to copy for nothing.
        let flat = if text.trim_end().contains('\n') { text.replace('\n', " ").into() } else { Cow::from(text) };
        for found in finder.find_overlapping_iter(&*flat) {
            let (mut span, reach) = (found.range(), reaches[found.pattern()]);
            if reach != Reach::Anywhere {
                if span.start < line.start || span.end > line.end {
                    let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
                    line = start..text[span.end..].find('\n').map_or(text.len(), |at| span.end + at);
                    names = start + names_in(&text[line.clone()]);
                }
                if !reach.covers(&text[line.start..span.start], &text[span.end..line.end], span.start < names) {
                    continue;
                }
            }
            while let Some(overlapped) = spans.pop_if(|last| last.end > span.start) {
                span.start = span.start.min(overlapped.start);
            }
            spans.push(span);
        }
        if spans.is_empty() {
            return text.into();
        }
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for span in spans {
            masked.extend([&text[copied..span.start], Self::MASK]);
            copied = span.end;
        }
        (masked + &text[copied..]).into()
    }
}

/// The start of a line where it names a block, a resource or an attribute. An approver needs those.
static NAMES: LazyLock<Regex> = LazyLock::new(|| {
    let address = r#"[a-zA-Z_][[:word:]-]*(?:\.[[:word:]-]+|\[(?:[0-9]+|"(?:[^"\\]|\\.)*")\])+"#;
    let marker = r"^ *(?:[-+~./<=]{1,3} +)?";
    let lines = [
        format!(r#"{marker}(?:resource|data) "[[:word:]-]+" "[[:word:]-]+" \{{$"#),
        format!(r"{marker}[[:word:]-]+ +(?:= |\{{$)"),
        format!(r"^ *# {address} (?:will|must|has|is) [a-z ,-]+"),
        format!(r"^{address}(?: \([a-z-]+\))?: "),
        r"^Plan: [0-9a-z ,]+\.$".to_owned(),
    ];
    Regex::new(&lines.join("|")).expect("the pattern is fixed")
});

impl Reach {
    /// Whether a match with `before` and `after` beside it on its line is masked.
    fn covers(self, before: &str, after: &str, among_names: bool) -> bool {
        let is_word = || {
            let escape = ["\\n", "\\t", "\\r"].iter().any(|escape| before.ends_with(escape));
            (escape || !before.ends_with(char::is_alphanumeric)) && !after.starts_with(char::is_alphanumeric)
        };
        if among_names {
            // Only an instance's key is a value there.
            let in_key = || before.rfind("[\"").is_some_and(|at| !before[at..].contains("\"]"));
            let is_key = self >= Self::Quoted && before.ends_with("[\"") && after.starts_with("\"]");
            return is_key || self == Self::Word && is_word() && in_key();
        }
        let starts_line = before.trim_end_matches([' ', '+', '-', '~']).is_empty() || before.ends_with("-exec): ");
        let is_line = starts_line && after.trim_start().is_empty();
        let is_string = before.ends_with('"') && ["\"", "\\\"", "\\n\""].iter().any(|end| after.starts_with(end));
        let is_id = before.ends_with("[id=") && after.starts_with([']', ',']);
        let is_bare = (starts_line || ["= ", "-> ", " is "].iter().any(|start| before.ends_with(start)))
            && (after.is_empty() || [",", " ->", " #"].iter().any(|end| after.starts_with(end)));
        is_line
            || self >= Self::Quoted && (is_string || is_id)
            || self >= Self::Bare && is_bare
            || self >= Self::Word && is_word()
    }
}

/// Masking these would hide resource types and projects from the approver, and keep ordinary outputs out of ConfigMaps.
const PUBLIC_IN_GOOGLE_CREDENTIALS: [&str; 11] = [
    "type",
    "project_id",
    "quota_project_id",
    "client_email",
    "client_id",
    "auth_uri",
    "token_uri",
    "token_url",
    "auth_provider_x509_cert_url",
    "client_x509_cert_url",
    "universe_domain",
];

fn is_google_credential(fields: &serde_json::Map<String, Value>) -> bool {
    let kind = fields.get("type").and_then(Value::as_str);
    matches!(kind, Some("service_account" | "authorized_user" | "external_account"))
}

fn is_boilerplate(line: &str) -> bool {
    line.ends_with(':') || ["-----", "apiVersion:", "kind:"].iter().any(|start| line.starts_with(start))
}

fn password_in(url: &str) -> Option<String> {
    url::Url::parse(url).ok()?.password().map(str::to_owned)
}

#[cfg(test)]
mod tests;
