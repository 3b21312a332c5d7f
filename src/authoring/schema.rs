//! One document against a structural schema and its rules.

use std::collections::HashSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use serde_json::{Map, Value};

use super::Finding;
use super::documents::Document;
use super::finding::closest;
use super::marks::{Field, Part};
use crate::policy::Rules;

pub struct Validation<'v, 'a> {
    rules: &'v Rules<'a>,
    document: &'v Document,
    /// The field at hand.
    at: Field,
    pub findings: Vec<Finding>,
    /// The fields that the schema does not have.
    pub unknown: Vec<Field>,
}

impl<'v, 'a> Validation<'v, 'a> {
    pub fn of(document: &'v Document, schema: &Schema, rules: &'v Rules<'a>) -> Self {
        let mut validation = Self { rules, document, at: Field::default(), findings: Vec::new(), unknown: Vec::new() };
        validation.value(&document.value, schema);
        validation
    }

    fn refuse(&mut self, message: impl Into<String>) {
        self.findings.push(Finding::error(self.document, &self.at, message));
    }

    fn inside<T>(&mut self, part: Part, work: impl FnOnce(&mut Self) -> T) -> T {
        self.at.0.push(part);
        let outcome = work(self);
        self.at.0.pop();
        outcome
    }

    /// Returns whether it has the shape that rules rely on. As in the API server, they run only then.
    fn value(&mut self, value: &Value, schema: &Schema) -> bool {
        if let Err(message) = self.has_type(value, schema) {
            self.refuse(message);
            return false;
        }
        let sound = match value {
            _ if is_free(schema) => {
                self.free(value);
                true
            }
            Value::Object(fields) => self.object(fields, schema),
            Value::Array(items) => self.list(items, schema),
            Value::String(text) => self.text(text, schema),
            Value::Number(number) => self.number(number.as_f64().unwrap_or_default(), schema),
            Value::Bool(_) | Value::Null => true,
        };
        // A rule that compares with `oldSelf` holds for updates alone.
        for rule in schema.x_kubernetes_validations.iter().flatten().filter(|it| sound && !it.rule.contains("oldSelf"))
        {
            let message = match self.rules.holds(&rule.rule, value, schema) {
                Ok(true) => continue,
                Ok(false) => rule.message.clone().unwrap_or_else(|| format!("it must satisfy {}", rule.rule)),
                Err(cause) => format!("the rule {} cannot be checked without a cluster: {cause}", rule.rule),
            };
            let field = self.at.keys(rule.field_path.as_deref().unwrap_or_default());
            self.findings.push(Finding::error(self.document, &field, message));
        }
        sound
    }

    fn has_type(&self, value: &Value, schema: &Schema) -> Result<(), String> {
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let (fits, wanted) = match schema.type_.as_deref() {
            Some("object") => (value.is_object(), "fields, as in {key: value}"),
            Some("array") => (value.is_array(), "a list"),
            Some("string") => (value.is_string(), "text"),
            Some("integer") => (is_whole, "a whole number"),
            Some("number") => (value.is_number(), "a number"),
            Some("boolean") => (value.is_boolean(), "true or false"),
            _ if schema.x_kubernetes_int_or_string == Some(true) => {
                (is_whole || value.is_string(), "a whole number or text")
            }
            _ => (true, ""),
        };
        let found = match value {
            _ if fits => return Ok(()),
            Value::Number(_) | Value::Bool(_) if schema.type_.as_deref() == Some("string") => {
                return Err(self.needs_quotes(value, schema));
            }
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "this number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "fields",
        };
        Err(format!("give {wanted}, not {found}"))
    }

    /// It quotes the file and never the value, in which 1.10 has become 1.1.
    fn needs_quotes(&self, value: &Value, schema: &Schema) -> String {
        let kind = if value.is_number() { "a number" } else { "a boolean" };
        let Some(written) = self.document.written(&self.at) else {
            return format!("without quotes it is read as {kind}, and text is wanted: put it in quotes");
        };
        let cause = format!("without quotes, {written} is read as {kind}, and text is wanted");
        let mut rules = schema.x_kubernetes_validations.iter().flatten();
        let broken = rules.find(|it| self.rules.holds(&it.rule, &written.into(), schema) == Ok(false));
        match broken.and_then(|rule| rule.message.as_ref()) {
            Some(fix) => format!("{cause}: {fix}"),
            None => format!("{cause}: write \"{written}\""),
        }
    }

    fn object(&mut self, fields: &Map<String, Value>, schema: &Schema) -> bool {
        let known = || schema.properties.iter().flatten().map(|(name, _)| name.as_str());
        let mut sound = self.size(fields.len(), (schema.min_properties, schema.max_properties), "entries");
        let mut meant = Vec::new();
        for (key, value) in fields {
            let inner = match &schema.additional_properties {
                Some(JSONSchemaPropsOrBool::Schema(any)) => Some(&**any),
                _ => schema.properties.as_ref().and_then(|all| all.get(key)),
            };
            self.inside(Part::Key(key.clone()), |this| match inner {
                // kubectl drops null fields.
                _ if value.is_null() && inner.is_some() => {}
                Some(inner) => sound &= this.value(value, inner),
                None if schema.x_kubernetes_preserve_unknown_fields == Some(true) => {}
                None => {
                    let guess = closest(key, known()).map(str::to_owned).or_else(|| nested(key, schema));
                    this.refuse(
                        guess
                            .as_ref()
                            .map_or("unknown field".into(), |it| format!("unknown field; did you mean {it}?")),
                    );
                    this.unknown.push(this.at.clone());
                    meant.extend(guess);
                }
            });
        }
        let has_default =
            |name: &str| schema.properties.iter().flatten().any(|(key, it)| key == name && it.default.is_some());
        for name in schema.required.iter().flatten() {
            if fields.get(name).is_none_or(Value::is_null) && !has_default(name) {
                sound = false;
                if !meant.contains(name) {
                    self.inside(Part::Key(name.clone()), |this| this.refuse("this field is required"));
                }
            }
        }
        sound
    }

    fn list(&mut self, items: &[Value], schema: &Schema) -> bool {
        let mut sound = self.size(items.len(), (schema.min_items, schema.max_items), "items");
        let keys = schema.x_kubernetes_list_map_keys.as_deref().unwrap_or_default();
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            self.inside(Part::Index(index), |this| {
                if let Some(JSONSchemaPropsOrArray::Schema(inner)) = &schema.items {
                    sound &= (item.is_null() && inner.nullable == Some(true)) || this.value(item, inner);
                }
                let identity = match schema.x_kubernetes_list_type.as_deref() {
                    Some("map") => {
                        keys.iter().map(|key| format!("{key} {}", item[key])).collect::<Vec<_>>().join(" and ")
                    }
                    Some("set") => format!("value {item}"),
                    _ => return,
                };
                if let Some(identity) = seen.replace(identity) {
                    this.refuse(format!("an earlier item also has the {identity}: remove one"));
                }
            });
        }
        sound
    }

    fn text(&mut self, text: &str, schema: &Schema) -> bool {
        let allowed = || schema.enum_.iter().flatten().filter_map(|it| it.0.as_str());
        if schema.enum_.is_some() && allowed().all(|it| it != text) {
            self.refuse(format!("give one of {}", allowed().collect::<Vec<_>>().join(", ")));
            return false;
        }
        let satisfies = |rule: &str| self.rules.holds(rule, &text.into(), &Schema::default()) == Ok(true);
        let message = match (&schema.pattern, schema.format.as_deref()) {
            (Some(pattern), _) if !satisfies(&format!("self.matches(r'''{pattern}''')")) => {
                format!("it must match {pattern}")
            }
            (_, Some("date-time"))
                if !satisfies(r"self.matches(r'^.{10}[Tt]\d\d:\d\d:\d\d') && timestamp(self) == timestamp(self)") =>
            {
                "give a date and a time with its offset, such as 2027-12-20T00:00:00+01:00".into()
            }
            _ => return self.size(text.chars().count(), (schema.min_length, schema.max_length), "characters"),
        };
        self.refuse(message);
        false
    }

    fn number(&mut self, number: f64, schema: &Schema) -> bool {
        match (schema.minimum, schema.maximum) {
            (Some(least), _) if number < least => self.refuse(format!("give at least {least}")),
            (_, Some(most)) if number > most => self.refuse(format!("give at most {most}")),
            _ => {}
        }
        true
    }

    fn size(&mut self, size: usize, bounds: (Option<i64>, Option<i64>), unit: &str) -> bool {
        match bounds {
            (Some(least), _) if (size as i64) < least => {
                self.refuse(format!("it has {size} {unit}: give at least {least}"))
            }
            (_, Some(most)) if size as i64 > most => self.refuse(format!("it has {size} {unit}: give at most {most}")),
            _ => return true,
        }
        false
    }

    /// Any value is accepted here, so a version or an account's number would lose its zero unnoticed.
    fn free(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, it)| self.inside(Part::Key(key.clone()), |this| this.free(it)));
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, it)| self.inside(Part::Index(index), |this| this.free(it)));
            }
            Value::Number(_) => {
                let Some(written) = self.document.written(&self.at) else { return };
                let loses_zero = match written.split_once('.') {
                    // Such as 0.50 and 2.0 are nearly always meant as numbers.
                    Some((whole, fraction)) => whole != "0" && fraction.len() > 1 && fraction.ends_with('0'),
                    None => written.len() > 1 && written.starts_with('0'),
                };
                if loses_zero && written.bytes().all(|it| it.is_ascii_digit() || it == b'.') {
                    self.refuse(format!(
                        "without quotes, {written} is read as a number and loses a zero: write \"{written}\" if it is \
                         text, or else leave out the zero"
                    ));
                }
            }
            _ => {}
        }
    }
}

fn is_free(schema: &Schema) -> bool {
    schema.x_kubernetes_preserve_unknown_fields == Some(true)
        && schema.properties.is_none()
        && schema.additional_properties.is_none()
}

/// The one field a level down that has this name, which is where wrong indentation leaves it.
fn nested(key: &str, schema: &Schema) -> Option<String> {
    let has_it = |(_, inner): &(_, &Schema)| inner.properties.as_ref().is_some_and(|all| all.contains_key(key));
    let mut parents = schema.properties.iter().flatten().filter(has_it);
    parents.next().filter(|_| parents.next().is_none()).map(|(parent, _)| format!("{parent}.{key}"))
}
