//! Moves sets of elements to and from a device. In a program with layouts, a set of many runs is packed by a kernel,
//! and travels in one piece.

use spp_placement::ranges::Ranges;

use super::kernels::Entry;
use super::launch::{column, pointer, word};
use super::mapping::{LaunchGeometry, Records, Traits};
use super::{Buffer, Device, Error};
use crate::native::Memory;

/// More runs than this should travel as one, since each transfer has a fixed cost.
const MOST_TRANSFERS: usize = 4;

impl Device {
    /// Whether it is cheaper to move what lies between the runs of `elements` along with them.
    pub fn prefers_hull(&self, elements: &Ranges) -> bool {
        elements.runs().len() > MOST_TRANSFERS && self.packer.is_none()
    }

    pub fn upload_set(&self, to: &Buffer, elements: &Ranges, from: &Memory) -> Result<(), Error> {
        let Some(packer) = self.packer_for(elements) else {
            return elements.indices().try_for_each(|run| self.upload(to, run.start, from.bytes(run)));
        };
        let packed = self.allocate(to.ty(), 0..elements.count())?;
        self.upload(&packed, 0, &elements.indices().map(|run| from.bytes(run)).collect::<Vec<_>>().concat())?;
        self.pack(packer, (to, elements), &packed, true)
    }

    pub fn download_set(&self, from: &Buffer, elements: &Ranges, to: &mut Memory) -> Result<(), Error> {
        let Some(packer) = self.packer_for(elements) else {
            return elements.indices().try_for_each(|run| self.download(from, run.start, to.bytes_mut(run)));
        };
        let packed = self.allocate(from.ty(), 0..elements.count())?;
        self.pack(packer, (from, elements), &packed, false)?;
        let mut bytes = vec![0; packed.bytes_of(elements.count())];
        self.download(&packed, 0, &mut bytes)?;
        elements.indices().fold(&bytes[..], |rest, run| {
            let (own, rest) = rest.split_at(packed.bytes_of(run.len()));
            to.bytes_mut(run).copy_from_slice(own);
            rest
        });
        Ok(())
    }

    fn packer_for(&self, elements: &Ranges) -> Option<&Entry> {
        self.packer.as_ref().filter(|_| elements.runs().len() > MOST_TRANSFERS)
    }

    fn pack(
        &self,
        packer: &Entry,
        (whole, elements): (&Buffer, &Ranges),
        packed: &Buffer,
        unpacks: bool,
    ) -> Result<(), Error> {
        let (mut starts, mut count) = (Vec::new(), 0);
        for run in elements.indices() {
            starts.extend([count, run.start].map(|start| (start as i64).to_ne_bytes()).as_flattened());
            count += run.len();
        }
        let (runs, starts) = (elements.runs().len(), self.filled(starts)?);
        let traits = Traits { records: Records::None, stride: 1, loops: false, uneven: false };
        let LaunchGeometry { chunk, items } = self.mapping.geometry(traits, count, 1);
        let head = [count, chunk, whole.bytes_of(1), unpacks.into(), runs].map(word);
        let parameters =
            [&head[..], &[pointer(Some(&starts))], &column(Some(whole)), &[pointer(Some(packed))]].concat();
        let launched = self.queue.launch(&packer.kernel, &parameters, [items, 1], packer.group);
        launched.map(drop).map_err(Error::driver("pack scattered elements"))
    }
}
