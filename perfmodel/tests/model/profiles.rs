//! Reading and writing profiles.

use spp_perfmodel::Profile;
use spp_perfmodel::profile::{Class, Host};

use crate::workstation;

#[test]
fn a_profile_of_format_1_opens() {
    let profile = workstation();
    assert_eq!((profile.cpu.cores, profile.devices.len()), (8, 1));
    assert_eq!(profile.devices[0].rates.operation_ns[Class::Sort], 0.0);
    assert_eq!(profile.cpu.rates.stream_gb_per_s.at(1e12), 20.0);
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
        ("format = 1", "format = 2", "it has format 2"),
        ("cores = 8", "cores = 0", "cpu.cores must be from 1"),
        ("speedup = 7.5", "speed_up = 7.5", "unknown field `speed_up`"),
        ("gb_per_s = 12", "gb_per_s = nan", "devices[0].link.gb_per_s must be above 0"),
        ("row = 2", "row = -2", "cpu.rates.operation_ns must be 0 or more"),
        ("row = 2", "rows = 2", "unknown variant `rows`"),
        ("[[32, 120], [16384, 60]", "[[32, 120], [16, 60]", "sizes that rise"),
        ("noise = 0.03", "noise = ", "line 4"),
    ];
    for (right, wrong, words) in cases {
        let message =
            Profile::parse(&include_str!("../profiles/format-1.toml").replace(right, wrong)).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn the_fingerprint_changes_with_the_units() {
    let host = Host::detect();
    let with_driver = Host { drivers: vec!["new.icd".into()], ..host.clone() };
    let with_more_cores = Host { cores: host.cores + 1, ..host.clone() };
    assert_eq!(host.fingerprint(true), Host::detect().fingerprint(true));
    for other in [host.fingerprint(false), with_driver.fingerprint(true), with_more_cores.fingerprint(true)] {
        assert_ne!(other, host.fingerprint(true));
    }
}
