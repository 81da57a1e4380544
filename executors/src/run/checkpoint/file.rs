//! The file of a checkpoint, as docs/clusters.md describes it.

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{Advice, fadvise};
use serde::{Deserialize, Serialize};
use spp_placement::plan::LoopId;

const SIGNATURE: &[u8; 16] = b"spp checkpoint\n\0";
pub const FORMAT: u32 = 1;
const PAGE: u64 = 4096;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub identity: Identity,
    /// The loop, one of whose trips is about to start.
    pub at: LoopId,
    /// Each variable with its bits.
    pub scalars: Vec<(u32, u64)>,
    pub columns: Vec<Stored>,
}

/// Hashes of what a run is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub program: String,
    pub inputs: String,
    /// The variables are those of the compiled program.
    pub compiled: String,
}

#[derive(Serialize, Deserialize)]
pub struct Stored {
    /// All that hold it.
    pub vars: Vec<u32>,
    pub len: usize,
    /// Its position among the leaves of the inputs, if it is one. Then the file does not hold it.
    pub input: Option<usize>,
}

impl Header {
    /// With the padding up to the first column.
    pub fn encode(&self) -> Vec<u8> {
        let json = serde_json::to_vec(self).expect("bug in spp: a checkpoint's header has no JSON form");
        let mut bytes =
            [SIGNATURE, &(json.len() as u64).to_le_bytes()[..], blake3::hash(&json).as_bytes(), &json]
                .concat();
        bytes.resize(next_place(0, bytes.len()) as usize, 0);
        bytes
    }

    /// It and where the first column starts, if there is such a file and it is of this run.
    pub fn read(path: &Path, own: &Identity) -> io::Result<Option<(File, Header, u64)>> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let (mut signature, mut length, mut hash, mut json) = ([0; 16], [0; 8], [0; 32], Vec::new());
        if file.read_exact(&mut signature).is_err() || signature != *SIGNATURE {
            return Err(io::Error::other("it is no checkpoint of spp"));
        }
        file.read_exact(&mut length).and_then(|()| file.read_exact(&mut hash)).map_err(|_| damaged())?;
        (&file).take(u64::from_le_bytes(length)).read_to_end(&mut json)?;
        if blake3::hash(&json) != hash {
            return Err(damaged());
        }
        let Version { format } = serde_json::from_slice(&json)?;
        if format != FORMAT {
            return Err(io::Error::other(format!("it has format {format}, and this spp reads {FORMAT}")));
        }
        let header: Header = serde_json::from_slice(&json)?;
        let other = match &header.identity {
            found if found.program != own.program => "another program",
            found if found.inputs != own.inputs => "other inputs",
            found if found.compiled != own.compiled => "other options, or another version of spp",
            _ => {
                return Ok(Some((
                    file,
                    header,
                    next_place(0, signature.len() + length.len() + hash.len() + json.len()),
                )));
            }
        };
        Err(io::Error::other(format!("it is from a run with {other}")))
    }
}

/// Where that starts which follows `bytes` at `place`.
pub fn next_place(place: u64, bytes: usize) -> u64 {
    (place + bytes as u64).next_multiple_of(PAGE)
}

/// Writes `bytes` at `place`, and has the disk start on them while the next are prepared.
pub fn write_through(file: &File, bytes: &[u8], place: u64) -> io::Result<()> {
    file.write_all_at(bytes, place)?;
    // Linux starts to write dirty pages out, and lets go of those that it has written, so the file takes little of its cache.
    _ = fadvise(file, 0, NonZeroU64::new(place + bytes.len() as u64), Advice::DontNeed);
    Ok(())
}

pub fn damaged() -> io::Error {
    io::Error::other("it is damaged")
}

/// Of elements of `width` bytes at `place`. Those of all parts add up, however the elements are cut into parts.
pub fn checksum(bytes: &[u8], width: usize, place: u64) -> u64 {
    fn of<const WIDTH: usize>(bytes: &[u8], place: u64) -> u64 {
        let mixed = |(element, at): (&[u8; WIDTH], u64)| {
            let mut word = [0; 8];
            word[..WIDTH].copy_from_slice(element);
            let value = u64::from_le_bytes(word) ^ at;
            (value ^ value >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15 ^ at << 1)
        };
        bytes.as_chunks().0.iter().zip((place..).step_by(WIDTH)).map(mixed).fold(0, u64::wrapping_add)
    }
    match width {
        8 => of::<8>(bytes, place),
        4 => of::<4>(bytes, place),
        _ => of::<1>(bytes, place),
    }
}
