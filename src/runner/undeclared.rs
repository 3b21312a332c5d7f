//! The variables that a Run is given and its module does not declare.
//!
//! They must be allowed, since sets are shared and a manifest can be ahead of its step's release. But a misspelt name
//! would leave a default in force with no word.

use std::ffi::OsStr;
use std::fs;

use super::session::Session;
use crate::api::{Purpose, Reason, Why};
use crate::terraform::{Cli, RootModule, variables};

/// Shorter words are often one letter apart, as `min` and `bin` are.
const SHORTEST_WORD: usize = 5;

/// Refuses one of the Workspace's own that looks meant for a variable which gets no value, and logs the others.
pub fn check(session: &mut Session, cli: &Cli, module: &RootModule) -> Result<(), Why> {
    let job = session.job;
    let given = job.inputs.variables.iter().map(|input| input.name.as_str());
    let left_out: Vec<_> = given.filter(|name| !module.incomplete && !module.variables.contains_key(*name)).collect();
    // A teardown runs earlier code, and a default does it no harm.
    let own = left_out.iter().filter(|name| job.purpose != Purpose::Destroy && job.own_variables.contains(**name));
    for name in own {
        let mut alike = module.variables.keys().filter(|declared| is_near_miss(name, declared));
        if let Some(meant) = alike.find(|declared| !may_have_value(cli, declared)) {
            let message = format!(
                "The module declares no variable {name}, and its {meant} gets no value. Correct the name, or give \
                 {meant} a value too."
            );
            return Err(Why::new(Reason::InvalidVariable, message));
        }
    }
    if !left_out.is_empty() {
        session
            .log
            .write(format!("Left out, as the module does not declare them: {}.", left_out.join(", ")).as_bytes());
    }
    Ok(())
}

/// A file that cannot be parsed may set it, and the engine says what is wrong there.
fn may_have_value(cli: &Cli, name: &str) -> bool {
    let loaded = variables::loaded_from(&cli.folder).unwrap_or_default();
    let mut files = loaded.iter().chain(&cli.variable_files).map(|file| variables::names_in(&fs::read(file).ok()?));
    cli.environment.contains_key(OsStr::new(&format!("TF_VAR_{name}")))
        || files.any(|names| names.is_none_or(|names| names.iter().any(|it| it == name)))
}

/// Whether two names differ only in case and separators, or by one slip in one word.
fn is_near_miss(one: &str, other: &str) -> bool {
    let words = |name: &str| -> Vec<String> { name.split(['_', '-']).map(str::to_lowercase).collect() };
    let (one, other) = (words(one), words(other));
    let differing: Vec<_> = one.iter().zip(&other).filter(|(one, other)| one != other).collect();
    one.concat() == other.concat()
        || one.len() == other.len() && differing.len() == 1 && differing.iter().all(|(one, other)| is_slip(one, other))
}

fn is_slip(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    let digits = |word: &str| word.chars().filter(char::is_ascii_digit).collect::<String>();
    // People tell names apart by a number, a plural, or the first or last letter.
    let is_variant = digits(short) != digits(long)
        || long.strip_suffix('s') == Some(short)
        || short.chars().skip(1).eq(long.chars().skip(1))
        || short.chars().rev().skip(1).eq(long.chars().rev().skip(1));
    long.len() >= SHORTEST_WORD && !is_variant && strsim::osa_distance(short, long) == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_a_near_miss_and_a_sibling_is_not() {
        let slips = "deletion_protecton deletion_protectoin deletion_protectio delation_protection deletionProtection \
                     deletion-protection DELETION_PROTECTION";
        for slip in slips.split(' ') {
            assert!(is_near_miss(slip, "deletion_protection"), "{slip}");
        }
        let siblings = "db_port/db_host subnet_a/subnet_b zone1/zone2 subneta/subnetb subnet/subnet2 min_size/max_size \
                        ipv4_cidr/ipv6_cidr http_port/https_port instance_type/instance_types disk_count/disk_mount \
                        ingress/egress region/region_b";
        for (one, other) in siblings.split(' ').map(|pair| pair.split_once('/').unwrap()) {
            assert!(!is_near_miss(one, other) && !is_near_miss(other, one), "{one} {other}");
        }
    }
}
