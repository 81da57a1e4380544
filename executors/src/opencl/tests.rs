//! Runs hand-written kernels on the first device, with the mappings of a CPU and of a GPU.

use scl_lang::fault::FaultKind;
use scl_lang::ir::{Op, Stmt};
use scl_lang::scalar::Scalar;
use scl_lang::source::{FileId, Site, Span};
use spp_placement::plan::{Step, StepKind};

use super::kernels::Signature;
use super::mapping::{Records, Traits};
use super::*;

const SCALE: StepId = StepId(10);
const SUM: StepId = StepId(20);
const PREFIXES: StepId = StepId(30);
const SITE: Site = Site { span: Span { file: FileId::MAIN, start: 0, end: 0 }, caller: None };

/// Once a step is built, a device looks only at its id.
fn step(id: StepId) -> Step {
    let stmt = Stmt { results: vec![], op: Op::Team, site: SITE };
    Step { id, stmt, captures: vec![], dying: vec![], kind: StepKind::Builtin, prepares: false }
}

fn open() -> Device {
    Device { poisons: true, ..Device::open(0, Path::new("unused")).unwrap() }
}

fn loaded(lanes: usize) -> Device {
    let signature = |step, records, captures: &[bool], results| Signature {
        step,
        traits: Traits { records, interleaves: records != Records::Carried, uneven: false },
        record_words: 5,
        captures: captures.into(),
        results,
    };
    let signatures = vec![
        signature(SCALE, Records::None, &[false], 1),
        signature(SUM, Records::Folded, &[true], 0),
        signature(PREFIXES, Records::Carried, &[], 1),
    ];
    let mut device = Device { mapping: Mapping { lanes, compute_units: 16 }, ..open() };
    let faults = vec![(SITE, FaultKind::NegativeSize, vec![ScalarType::Int])];
    device.load(include_str!("tests.cl"), faults, signatures).unwrap();
    device
}

fn ints(device: &Device, buffer: &Buffer) -> Vec<i64> {
    let mut words = vec![[0; 8]; buffer.window().len()];
    device.download(buffer, buffer.window().start, words.as_flattened_mut()).unwrap();
    words.into_iter().map(i64::from_ne_bytes).collect()
}

fn multiples(device: &Device, factor: i64, points: Range<usize>) -> Buffer {
    let out = device.allocate(ScalarType::Int, points.clone()).unwrap();
    let started =
        device.start(&step(SCALE), points, 1, &[Argument::Scalar(Scalar::Int(factor))], &[&out]).unwrap();
    assert_eq!(device.records(&started).unwrap(), Ok(vec![]));
    out
}

#[test]
fn transfers_count_elements_from_the_start_of_the_column() {
    let device = open();
    let [a, b] = [100..105, 7..10].map(|window| device.allocate(ScalarType::Int, window).unwrap());
    device.upload(&a, 101, [1, 2].map(i64::to_ne_bytes).as_flattened()).unwrap();
    device.copy(&a, 101..103, &a, 103).unwrap();
    device.copy(&a, 102..104, &b, 8).unwrap();
    assert_eq!(ints(&device, &b), [i64::from_ne_bytes([POISON; 8]), 2, 1]);
}

#[test]
fn a_reduction_gives_few_records_or_its_fault() {
    for device in [1, 64].map(loaded) {
        for points in [5..5, 5..6, 3..260, 1000..301_007] {
            let xs = multiples(&device, 3, points.clone());
            let sum = || device.start(&step(SUM), points.clone(), 4, &[Argument::Column(&xs)], &[]).unwrap();
            let records = device.records(&sum()).unwrap().unwrap();
            assert!(records.len() <= 5 * 256);
            let total: u64 = records.chunks(5).map(|record| record[4]).sum();
            assert_eq!(total, 3 * points.clone().sum::<usize>() as u64);

            let Some(last) = points.clone().last() else { continue };
            device.upload(&xs, last, &(-9i64).to_ne_bytes()).unwrap();
            assert_eq!(device.records(&sum()).unwrap().unwrap_err().to_string(), "the size -9 is negative");
        }
    }
}

#[test]
fn a_scan_goes_on_from_its_carries() {
    for device in [1, 64].map(loaded) {
        let out = device.allocate(ScalarType::Int, 11..1014).unwrap();
        let started = device.start(&step(PREFIXES), 10..1013, 1, &[], &[&out]).unwrap();
        let mut carries = device.records(&started).unwrap().unwrap();
        let mut before = (0..10).sum();
        for record in carries.chunks_mut(5) {
            before += std::mem::replace(&mut record[4], before);
        }
        device.complete(started, &carries, &[], &[&out]).unwrap();
        assert_eq!(ints(&device, &out), (10..1013).map(|i| i * (i + 1) / 2).collect::<Vec<_>>());
    }
}

#[test]
fn many_launches_are_reported_once_under_their_step() {
    let device = loaded(1);
    let last = (0..1500).map(|factor| multiples(&device, factor, 0..3)).reduce(|_, next| next).unwrap();
    assert_eq!(ints(&device, &last), [0, 1499, 2998]);
    assert!(matches!(device.finish().unwrap()[..], [(SCALE, _)]));
    assert_eq!(device.finish().unwrap(), []);
}

#[test]
fn limits_are_reported_with_the_bytes_needed() {
    let device = Device { pool: Pool::new(1000, 800), ..open() };
    let floats = |count| device.allocate(ScalarType::F64, 0..count);
    assert!(matches!(floats(101), Err(Error::BufferTooLarge { bytes: 808, limit: 800 })));
    let held = floats(100).unwrap();
    assert!(matches!(floats(50), Err(Error::OutOfMemory { bytes: 1200, limit: 1000 })));
    drop(held);
    assert_eq!(floats(50).unwrap().window(), 0..50);
}

#[test]
fn a_failed_build_gives_the_log_and_keeps_the_source() {
    let home = tempfile::tempdir().unwrap();
    let text = "kernel void spp_step_0() { undeclared_name; }";
    let error = Device::open(0, home.path()).unwrap().load(text, vec![], vec![]).unwrap_err();
    assert!(error.to_string().contains("undeclared_name"), "{error}");
    let Error::Build { kept: Some(path), .. } = error else { panic!("{error}") };
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}

#[test]
fn a_device_that_is_not_there_is_refused() {
    let count = devices().unwrap().len();
    assert!(matches!(Device::open(count, Path::new("unused")), Err(Error::NoSuchDevice { .. })));
}
