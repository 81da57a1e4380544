//! The arguments of a launch, as generated code takes them.

use std::cell::Ref;
use std::marker::PhantomData;

use scl_lang::scalar::Scalar;
use spp_placement::plan::StepId;
use spp_placement::walk::{Launch, Value};

use super::array::{Array, Column};
use super::pass::Output;
use crate::native::{BoundPass, Code, Memory, RawValue};
use crate::opencl::{Argument, Buffer};

/// The host's copies of a launch's captures and outputs. They stay as they are while this holds them.
pub(super) struct OnHost<'a> {
    step: StepId,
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
        OnHost { step: launch.args.step.id, args: args.collect(), outputs, columns: PhantomData }
    }

    #[allow(unsafe_code)]
    pub fn bind<'b>(&'b self, code: &'b Code) -> BoundPass<'b> {
        self.bind_variant(code, None)
    }

    #[allow(unsafe_code)]
    pub fn bind_variant<'b>(
        &'b self,
        code: &'b Code,
        variant: Option<spp_placement::kernel::Rewrite>,
    ) -> BoundPass<'b> {
        // SAFETY: these are the step's captures and outputs at full length, kept alive by the launch. No column's
        // host memory is replaced during a pass, and the batches that run at one time have different points.
        unsafe { code.pass((self.step, variant), &self.args, &self.outputs) }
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
    fn buffer<'r>(array: &'r Ref<Array>, device: usize) -> &'r Buffer {
        array.devices[device].buffer.as_ref().expect("bug in spp: a column has no buffer on its device")
    }
    let captured: Vec<Option<Ref<Array>>> =
        values.iter().map(|value| value.column().map(|c| c.borrow())).collect();
    let args = values.iter().zip(&captured).map(|(value, array)| match array {
        Some(array) => Argument::Column(buffer(array, device)),
        None => Argument::Scalar(value.scalar().unwrap_or(Scalar::Int(0))),
    });
    let stored: Vec<Ref<Array>> = stored.map(|column| column.borrow()).collect();
    launch_with(
        &args.collect::<Vec<_>>(),
        &stored.iter().map(|array| buffer(array, device)).collect::<Vec<_>>(),
    )
}
