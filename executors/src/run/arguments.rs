//! The arguments of a launch, as generated code takes them.

use std::cell::Ref;
use std::marker::PhantomData;

use scl_lang::scalar::Scalar;
use spp_placement::kernel::Rewrite;
use spp_placement::plan::StepId;
use spp_placement::walk::{Launch, Value};

use super::memories::{Array, Column};
use crate::device::{Argument, Buffer};
use crate::native::{BoundPass, Code, Memory, RawValue};

/// A column that the points of a pass store into.
pub(super) struct Output {
    pub column: Column,
    /// For a scan, its first element; point `i` then stores element `i + 1`.
    pub neutral: Option<Scalar>,
}

/// The host's copies of a launch's captures and outputs. They stay as they are while this holds them.
pub(super) struct OnHost<'a> {
    step: StepId,
    size: usize,
    args: Vec<RawValue>,
    outputs: Vec<RawValue>,
    columns: PhantomData<&'a Column>,
}

impl<'a> OnHost<'a> {
    pub fn of(launch: &'a Launch<Column>, outputs: &'a [Output]) -> OnHost<'a> {
        let args = launch.args.values.iter().map(|value| match value {
            Value::Column(column) => raw_on_host(column),
            scalar => scalar.scalar().map(RawValue::scalar).unwrap_or_default(),
        });
        let outputs = outputs.iter().map(|output| raw_on_host(&output.column)).collect();
        OnHost {
            step: launch.args.step.id,
            size: launch.cut.size(),
            args: args.collect(),
            outputs,
            columns: PhantomData,
        }
    }

    /// Whoever binds it must have kept the columns.
    pub fn detached(self) -> OnHost<'static> {
        let OnHost { step, size, args, outputs, .. } = self;
        OnHost { step, size, args, outputs, columns: PhantomData }
    }

    /// # Safety
    /// Calls that overlap in time have different points, and only a pass that was given its outputs runs any. No
    /// column's host memory has been replaced or freed since this was made, or is meanwhile.
    #[allow(unsafe_code)]
    pub unsafe fn bind<'b>(&'b self, code: &'b Code, variant: Option<Rewrite>) -> BoundPass<'b> {
        // SAFETY: these are the step's captures and outputs at full length, kept alive by the launch.
        unsafe { code.pass((self.step, variant, self.size), &self.args, &self.outputs) }
    }
}

/// A column that is not on the host is one that generated C will not read.
pub(super) fn raw_on_host(column: &Column) -> RawValue {
    column.borrow().host.as_ref().map(Memory::raw).unwrap_or_default()
}

/// Calls `launch_with` on the captures' `values` and on the buffers of `stored`, all of which the device has room for.
pub(super) fn with_buffers<'a, T>(
    values: &[Value<Column>],
    stored: impl Iterator<Item = &'a Column>,
    device: usize,
    launch_with: impl FnOnce(&[Argument], &[&Buffer]) -> T,
) -> T {
    let captured: Vec<Option<Ref<Array>>> =
        values.iter().map(|value| value.column().map(|c| c.borrow())).collect();
    let args = values.iter().zip(&captured).map(|(value, array)| match array {
        Some(array) => Argument::Column(array.buffer(device)),
        None => Argument::Scalar(value.scalar().unwrap_or(Scalar::Int(0))),
    });
    let stored: Vec<Ref<Array>> = stored.map(|column| column.borrow()).collect();
    launch_with(
        &args.collect::<Vec<_>>(),
        &stored.iter().map(|array| array.buffer(device)).collect::<Vec<_>>(),
    )
}
