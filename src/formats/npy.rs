//! NumPy's `.npy`: bools, integers and floats of any width, byte order and axis order.

use std::io::{self, Read, Write};

use npyz::half::f16;
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};
use scl_lang::data::Column;

use super::Flaw;
use super::contents::Dense;

pub fn read(file: impl Read) -> Result<Dense, Flaw> {
    let file = open(file)?;
    let shape: Vec<_> = file.shape().iter().map(|&extent| extent as usize).collect();
    let cells =
        shape.iter().try_fold(1isize, |cells, &extent| cells.checked_mul(extent.max(1).try_into().ok()?));
    if cells.is_none() {
        return Err(Flaw::new(format!("the shape {shape:?} has more cells than memory has addresses")));
    }
    let order = file.order();
    let values = numbers(file)?;
    Ok(match order {
        Order::C => Dense { shape, values },
        Order::Fortran => Dense::from_column_major(shape, values),
    })
}

pub fn write(out: impl Write, dense: &Dense) -> io::Result<()> {
    let shape: Vec<_> = dense.shape.iter().map(|&extent| extent as u64).collect();
    match &dense.values {
        Column::Int(values) => write_slice(out, &shape, values),
        Column::F64(values) => write_slice(out, &shape, values),
        Column::F32(values) => write_slice(out, &shape, values),
        Column::Bool(values) => write_slice(out, &shape, values),
    }
}

pub fn open<R: Read>(file: R) -> Result<NpyFile<R>, Flaw> {
    NpyFile::new(file).map_err(|error| Flaw::new(format!("it does not start as a .npy file does: {error}")))
}

pub fn write_slice<T: AutoSerialize>(out: impl Write, shape: &[u64], values: &[T]) -> io::Result<()> {
    let mut writer = WriteOptions::new().default_dtype().shape(shape).writer(out).begin_nd()?;
    values.iter().try_for_each(|value| writer.push(value))?;
    writer.finish()
}

fn numbers(file: NpyFile<impl Read>) -> Result<Column, Flaw> {
    let DType::Plain(ty) = file.dtype() else {
        return Err(Flaw::new("it holds records; save each field as an array of its own"));
    };
    Ok(match (ty.type_char(), ty.size_field()) {
        (TypeChar::Bool, _) => Column::Bool(widened::<bool, _>(file)?),
        (TypeChar::Int, 1) => Column::Int(widened::<i8, _>(file)?),
        (TypeChar::Int, 2) => Column::Int(widened::<i16, _>(file)?),
        (TypeChar::Int, 4) => Column::Int(widened::<i32, _>(file)?),
        (TypeChar::Int, 8) => Column::Int(widened::<i64, _>(file)?),
        (TypeChar::Uint, 1) => Column::Int(widened::<u8, _>(file)?),
        (TypeChar::Uint, 2) => Column::Int(widened::<u16, _>(file)?),
        (TypeChar::Uint, 4) => Column::Int(widened::<u32, _>(file)?),
        (TypeChar::Uint, 8) => Column::Int(widened::<u64, _>(file)?),
        (TypeChar::Float, 2) => Column::F32(widened::<f16, _>(file)?),
        (TypeChar::Float, 4) => Column::F32(widened::<f32, _>(file)?),
        (TypeChar::Float, 8) => Column::F64(widened::<f64, _>(file)?),
        (TypeChar::Complex, _) => return Err(Flaw::new("it is complex, and SCL has only real numbers")),
        _ => {
            return Err(Flaw::new(format!("its dtype `{ty}` is no bool, integer or float of up to 64 bits")));
        }
    })
}

fn widened<Stored: Deserialize, Wide: TryFrom<Stored>>(file: NpyFile<impl Read>) -> Result<Vec<Wide>, Flaw> {
    let promised = file.len();
    let mut stored = file.data::<Stored>().map_err(|error| Flaw::new(error.to_string()))?;
    let mut values = Vec::new();
    for value in &mut stored {
        let found = values.len();
        let value = value.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Flaw::new(format!("{promised} elements promised, {found} found")),
            _ => error.into(),
        })?;
        let too_large = |_| Flaw::new(format!("element {found} is too large for an `int`"));
        values.push(value.try_into().map_err(too_large)?);
    }
    Ok(values)
}
