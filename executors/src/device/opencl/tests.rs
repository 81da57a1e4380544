//! A device's memory and its errors. The programs of the end-to-end tests run its kernels.

use scl_lang::types::ScalarType;

use super::storage::POISON;
use super::*;
use crate::device::interface::Storage;

fn open() -> OpenCl {
    OpenCl { poisons: true, ..OpenCl::open(0, Path::new("unused")).unwrap() }
}

#[test]
fn transfers_count_elements_from_the_start_of_the_column() {
    let device = open();
    let [a, b] = [100..105, 7..10].map(|window| device.allocate(ScalarType::Int, window).unwrap());
    device.upload(&a, 101, [1, 2].map(i64::to_ne_bytes).as_flattened()).unwrap();
    device.copy(&a, 101..103, &a, 103).unwrap();
    device.copy(&a, 102..104, &b, 8).unwrap();
    assert_eq!(device.words(&b, 7..10).unwrap(), [u64::from_ne_bytes([POISON; 8]), 2, 1]);
}

#[test]
fn pinned_transfers_of_several_pieces_arrive_whole() {
    let plain = open();
    let device = OpenCl { queue: Queue::open(plain.queue.device, true).unwrap(), ..plain };
    let buffer = device.filled((0..9u64).flat_map(u64::to_ne_bytes).collect()).unwrap();
    device.upload(&buffer, 2, &70u64.to_ne_bytes()).unwrap();
    assert_eq!(device.words(&buffer, 1..8).unwrap(), [1, 70, 3, 4, 5, 6, 7]);
}

#[test]
fn limits_are_reported_with_the_bytes_needed() {
    let device = OpenCl { pool: Pool::new(1000, 800), ..open() };
    let floats = |count| device.allocate(ScalarType::F64, 0..count);
    assert!(matches!(floats(101), Err(Error::BufferTooLarge { bytes: 808, limit: 800 })));
    let held = floats(100).unwrap();
    assert!(matches!(floats(50), Err(Error::OutOfMemory { bytes: 1200, limit: 1000 })));
    drop(held);
    assert_eq!(floats(50).unwrap().window, 0..50);
}

#[test]
fn a_failed_build_gives_the_log_and_keeps_the_source() {
    let home = tempfile::tempdir().unwrap();
    let text = "kernel void spp_step_0() { undeclared_name; }";
    let error = OpenCl::open(0, home.path()).unwrap().compile(text).unwrap_err();
    assert!(error.to_string().contains("undeclared_name"), "{error}");
    let Error::Build { kept: Some(path), .. } = error else { panic!("{error}") };
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}

#[test]
fn a_device_that_is_not_there_is_refused() {
    let count = devices().unwrap().len();
    assert!(matches!(OpenCl::open(count, Path::new("unused")), Err(Error::NoSuchDevice { .. })));
}
