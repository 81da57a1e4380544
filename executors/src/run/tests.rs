//! Whole plans on a device that is not OpenCL's.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use scl_lang::check::{Request, check};
use scl_lang::lower::lower;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::{Activity, Tally};

use super::*;
use crate::device::Device;
use crate::device::recording::{Log, Recording};
use crate::native::Code;
use spp_placement::Plan;

const PROGRAM: &str = "
    input n: int = 400_000;
    let u = tabulate(n, |i| i * i % 97);
    for sweep in 0..6 { u = tabulate(n, |i| (u[max(i - 1, 0)] + u[i] + u[min(i + 1, n - 1)] + sweep) % 1009); }
    output running = scan(u, 0, add);
    output odd = filter(running, |total| total % 2 == 1);
    output mirrored = sum(tabulate(n, |i| i * u[n - 1 - i]));";

fn run_with_doubles(place: &str) -> (Outcome, Log) {
    let checked = check(&Request { text: PROGRAM.into(), ..Request::default() });
    let tree = checked.program.unwrap_or_else(|| panic!("{:?}", checked.diagnostics));
    let program = lower(&tree, &checked.sources).unwrap();
    let plan = Arc::new(Plan::new(Arc::new(checked.sources), Arc::new(tree), program));
    let (home, log, mut outcome) = (tempfile::tempdir().unwrap(), Rc::<RefCell<Log>>::default(), None);
    let open = |_, home: &Path| {
        let code = Code::new(plan.clone(), home, Box::new(|_| Ok(()))).unwrap();
        Ok(Box::new(Recording::new(&plan, code, log.clone())) as Box<dyn Device>)
    };
    let job = Job {
        plan: plan.clone(),
        placement: &place.parse().unwrap(),
        loaded: Vec::new(),
        home: home.path(),
        world: None,
        print: |_| (),
        give_up: None,
        manner: &Manner::default(),
    };
    let keep = &mut |own| {
        outcome = Some(own);
        None
    };
    run_on(job, &ranks::in_process(1)[0], &open, keep).unwrap();
    (outcome.unwrap(), log.take())
}

#[test]
fn a_plan_runs_on_the_test_double_and_the_ledger_has_what_that_was_asked() {
    let (expected, unused) = run_with_doubles("cpu:1");
    assert_eq!((unused.launches, unused.transferred_bytes), (0, 0));
    for (place, devices) in [("opencl", 1), ("cpu:1=0.4+opencl=0.6", 1), ("opencl:0=0.5+opencl:1=0.5", 2)] {
        let (Outcome { outputs, ledger, .. }, log) = run_with_doubles(place);
        assert!(outputs == expected.outputs, "{place}");
        let total = |activity, part: fn(&Tally) -> u64| -> u64 {
            let own = ledger
                .entries
                .iter()
                .filter(|(entry, _)| (entry.activity, entry.unit) == (activity, UnitKind::OpenCl));
            own.map(|(_, tally)| part(tally)).sum()
        };
        assert!(log.launches >= 9 * devices, "{place}: {log:?}");
        assert_eq!(total(Activity::Kernel, |tally| tally.calls), log.launches, "{place}");
        assert_eq!(total(Activity::Transfer, |tally| tally.bytes), log.transferred_bytes, "{place}");
    }
}
