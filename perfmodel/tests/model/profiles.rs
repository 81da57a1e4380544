//! Reading and writing profiles.

use spp_perfmodel::Profile;
use spp_perfmodel::profile::{Class, Host, Origin};
use toml::Value;

use crate::{FORMAT_1, workstation};

fn assert_kept(old: &Value, new: &Value) {
    match (old, new) {
        (Value::Table(old), _) => old.iter().for_each(|(key, old)| assert_kept(old, &new[key])),
        (Value::Array(old), _) => old.iter().enumerate().for_each(|(k, old)| assert_kept(old, &new[k])),
        (Value::Integer(old), Value::Float(new)) => assert_eq!(*old as f64, *new),
        _ => assert_eq!(old, new),
    }
}

#[test]
fn a_profile_of_format_1_opens() {
    let profile = workstation();
    assert_eq!((profile.format, profile.origin), (Profile::FORMAT, Origin::Invented));
    assert_eq!(profile.devices[0].rates.operation_ns[Class::Sort], 0.0);
    assert_eq!(profile.cpu.rates.operation_ns[Class::Special], 6.0);
    assert_eq!(Profile::parse(&profile.to_toml()), Ok(profile));
}

#[test]
fn every_figure_of_format_1_is_kept() {
    let mut old: Value = toml::from_str(FORMAT_1).unwrap();
    let new: Value = toml::from_str(&workstation().to_toml()).unwrap();
    old["format"] = new["format"].clone();
    for key in ["speedup", "shared_launch_us", "shared_stream_gb_per_s"] {
        let moved = old["cpu"].as_table_mut().unwrap().remove(key).unwrap();
        assert_kept(&moved, &new["cpu"]["shared"][0][key.trim_start_matches("shared_")]);
    }
    assert_kept(&old, &new);
}

#[test]
fn every_figure_of_format_2_is_kept_and_new_classes_are_derived() {
    let text = include_str!("../profiles/format-2.toml");
    let (profile, mut old) = (Profile::parse(text).unwrap(), toml::from_str::<Value>(text).unwrap());
    old["format"] = Profile::FORMAT.into();
    assert_kept(&old, &toml::from_str(&profile.to_toml()).unwrap());
    let costs = profile.cpu.rates.operation_ns;
    assert_eq!([Class::Logarithm, Class::Erf, Class::DirectSort].map(|class| costs[class]), [4.0, 14.0, 2.0]);
    assert_eq!(Profile::parse(&profile.to_toml()), Ok(profile));
}

#[test]
fn each_built_in_profile_says_where_it_is_from() {
    for (name, _) in Profile::shipped() {
        let profile = Profile::named(name).unwrap();
        assert_eq!(profile.origin == Origin::Measured, !profile.fingerprint.is_empty(), "{name}");
    }
}

#[test]
fn an_old_or_foreign_profile_is_noticed() {
    let (here, day) = (Host::detect(), 20_000);
    let there = Host { cores: 4096, ..here.clone() }.fingerprint(true);
    let profile = Profile { fingerprint: there.clone(), measured_on_day: Some(day), ..Profile::example() };
    assert_eq!([0, day + 30, day + 400].map(|today| profile.stale_for(today)), [None, None, Some(400)]);
    assert_eq!(
        profile.differences(&here.fingerprint(true)),
        [("4096 cores", &*format!("{} cores", here.cores))]
    );
    assert!(profile.differences(&there).is_empty() && Profile::example().differences(&there).is_empty());
}

#[test]
fn a_saved_profile_loads_unchanged_also_with_a_bom_and_crlf() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/profile.toml");
    Profile::example().save(&path).unwrap();
    assert_eq!(Profile::load(&path).unwrap(), Profile::example());
    let edited = format!("\u{feff}{}", Profile::example().to_toml().replace('\n', "\r\n"));
    assert_eq!(Profile::parse(&edited), Ok(Profile::example()));
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("format = 1", "format = 4", "it has format 4"),
        ("cores = 8", "cores = 0", "cpu.cores must be from 1"),
        ("speedup = 7.5", "speed_up = 7.5", "unknown field `speed_up`"),
        ("gb_per_s = 12", "gb_per_s = nan", "devices[0].link.gb_per_s must be above 0"),
        ("row = 2", "row = -2", "cpu.rates.operation_ns must be 0 or more"),
        ("row = 2", "rows = 2", "unknown variant `rows`"),
        ("[[32, 120], [16384, 60]", "[[32, 120], [16, 60]", "sizes that rise"),
        ("[[32, 120], [16384, 60]", "[[32, 120], 60", "a curve is a list of points"),
        ("noise = 0.03", "noise = ", "line 4"),
    ];
    for (right, wrong, words) in cases {
        let message = Profile::parse(&FORMAT_1.replace(right, wrong)).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn the_fingerprint_changes_with_the_units() {
    let host = Host::detect();
    let with_device = Host { devices: vec!["a GPU".into()], ..host.clone() };
    let with_more_cores = Host { cores: host.cores + 1, ..host.clone() };
    assert_eq!(host.fingerprint(true), Host::detect().fingerprint(true));
    for other in [host.fingerprint(false), with_device.fingerprint(true), with_more_cores.fingerprint(true)] {
        assert_ne!(other, host.fingerprint(true));
    }
}
