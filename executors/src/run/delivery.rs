//! Brings to the first rank what it is to show or to save. Of a large column each rank writes its own part to a file in the cache folder,
//! which the first then maps, so that no rank holds all of it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use scl_lang::data::{self, Data, Leaf};
use scl_lang::types::ScalarType;
use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;
use spp_placement::team::Cut;
use spp_placement::walk::Value;

use super::error::Stop;
use super::executor::Executor;
use super::job::Wanted;
use super::memories::{Column, into_leaf};
use crate::{Scratch, mapped_column};

/// A shorter column comes in messages.
const LEAST_BYTES: usize = 32 << 20;

impl Executor<'_> {
    /// Brings the results from the devices to the host of their rank, which is where a run ends.
    pub(super) fn download(&mut self, results: &[Value<Column>]) -> Result<(), Stop> {
        for column in results.iter().filter_map(Value::column) {
            self.memories.unpark(column)?;
            let array = &mut *column.borrow_mut();
            array.origin.inspect(|&step| self.accounts.enter(step));
            self.memories.bring(array, 0, &array.held.anywhere())?;
        }
        Ok(())
    }

    /// None on any rank but the first.
    pub(super) fn deliver_outputs(
        &mut self,
        results: Vec<Value<Column>>,
        wanted: Option<&Wanted>,
    ) -> Result<Vec<Data>, Stop> {
        let scalars: Vec<_> = results.iter().map(Value::scalar).collect();
        let wanted =
            wanted.filter(|_| self.team.ranks > 1).map(|wanted| wanted(&scalars)).unwrap_or_default();
        let Some(leaves) = self.delivered(results, &wanted)? else { return Ok(Vec::new()) };
        let (mut leaves, types) =
            (leaves.into_iter(), self.common.plan.tree.outputs.iter().map(|output| output.ty.clone()));
        Ok(types.map(|ty| Data { leaves: leaves.by_ref().take(ty.leaves().len()).collect(), ty }).collect())
    }

    /// On the first rank, the leaves of `values`. Of a column for which `wanted` lists some elements, the others are arbitrary.
    pub(super) fn delivered(
        &mut self,
        values: Vec<Value<Column>>,
        wanted: &[Option<Vec<usize>>],
    ) -> Result<Option<Vec<Leaf>>, Stop> {
        let (leads, mut mapped) = (self.comm.rank() == 0, vec![None; values.len()]);
        for (k, column) in values.iter().enumerate().filter_map(|(k, value)| Some((k, value.column()?))) {
            if let Some(Some(some)) = wanted.get(k) {
                let some = Ranges::of_values(some.iter().filter(|_| leads).map(|&index| index as i64));
                self.memories.fetch(&mut column.borrow_mut(), &some)?;
            } else if let Some(whole) = self.through_file(column)? {
                mapped[k] = whole;
            } else {
                self.memories.deliver(column)?;
            }
        }
        let leaf = |(value, mapped): (_, Option<_>)| mapped.map_or_else(|| into_leaf(value), Leaf::Column);
        Ok(leads.then(|| values.into_iter().zip(mapped).map(leaf).collect()))
    }

    /// `None` if it is small, or some rank cannot write to the folder of the first. Otherwise that rank gets the column.
    fn through_file(&mut self, column: &Column) -> Result<Option<Option<Arc<data::Column>>>, Stop> {
        let (array, leads) = (&mut *column.borrow_mut(), self.comm.rank() == 0);
        if array.distribution.is_everywhere()
            || array.len * array.ty.bytes() < LEAST_BYTES
            || array.ty == ScalarType::Bool
        {
            return Ok(None);
        }
        let own = Cut::of_array(array.len).rank(&self.team, self.comm.rank());
        self.memories.fetch(array, &own.clone().into())?;
        let (since, folder) =
            (Instant::now(), leads.then(|| Scratch::within(self.common.home).ok()).flatten());
        // Its name is all that another rank can take for granted.
        let name = folder.as_ref().and_then(|folder| Some(folder.path().file_name()?.to_str()?.to_owned()));
        let path: Option<PathBuf> =
            self.comm.share(0, name).map(|name| self.common.home.join(name).join("column"));
        let write = |path: &PathBuf| -> io::Result<()> {
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            file.write_all_at(array.memory().bytes(own.clone()), (own.start * array.ty.bytes()) as u64)
        };
        if self.comm.first_failed(path.as_ref().is_none_or(|path| write(path).is_err())).is_some() {
            return Ok(None);
        }
        let file = path.filter(|_| leads).and_then(|path| File::open(path).ok());
        let whole = file.and_then(|file| mapped_column(&file, 0, array.ty, array.len)).map(Arc::new);
        self.accounts.charge_move(array.is_input, Activity::Exchange, array.bytes_of(&own.into()), since);
        Ok(self.comm.share(0, whole.is_some()).then_some(whole))
    }
}
