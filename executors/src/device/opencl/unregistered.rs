//! GPU drivers that are installed but named by no `.icd` file, as is usual in a container. They are opened as the
//! loader would open them (the `cl_khr_icd` extension), and it then passes calls on to them like to any other.

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, mem, ptr};

use libloading::Library;
use opencl3::platform::Platform;
use opencl3::types::cl_platform_id;

const VENDORS: &str = "/etc/OpenCL/vendors";
const DRIVERS: [&str; 3] = ["libnvidia-opencl.so.1", "libamdocl64.so", "libigdrcl.so"];
const LIBRARY_FOLDERS: [&str; 7] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu/intel-opencl",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/opt/rocm/lib",
];

type Lookup = unsafe extern "C" fn(*const c_char) -> *mut c_void;
type ListPlatforms = unsafe extern "C" fn(u32, *mut cl_platform_id, *mut u32) -> i32;

/// For each such driver, its platforms or a line on why it is of no use.
pub(super) static OPENED: LazyLock<Vec<Result<Vec<Platform>, String>>> = LazyLock::new(|| {
    let explain = |path: &Path, why| format!("the driver {} is installed, but {why}", path.display());
    libraries().iter().map(|path| open(path).map_err(|why| explain(path, why))).collect()
});

/// The libraries that the loader's `.icd` files name.
pub(super) fn registered() -> String {
    let vendors = env::var_os("OCL_ICD_VENDORS").map_or(VENDORS.into(), PathBuf::from);
    let mut files: Vec<_> = fs::read_dir(vendors).into_iter().flatten().flatten().map(|f| f.path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "icd"));
    files.sort();
    files.into_iter().filter_map(|path| fs::read_to_string(path).ok()).collect()
}

/// There are none if the user has chosen the drivers, or Oclgrind has taken the loader's place.
pub(super) fn libraries() -> Vec<PathBuf> {
    if env::var_os("OCL_ICD_VENDORS").is_some() || super::under_oclgrind() {
        return Vec::new();
    }
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = env::split_paths(&search_path).filter(|folder| !folder.as_os_str().is_empty());
    let folders: Vec<_> = folders.chain(LIBRARY_FOLDERS.map(PathBuf::from)).collect();
    let registered = registered() + &*env::var("OCL_ICD_FILENAMES").unwrap_or_default();
    let installed = |name| folders.iter().map(|folder| folder.join(name)).find(|path| path.exists());
    DRIVERS.into_iter().filter(|name| !registered.contains(name)).filter_map(installed).collect()
}

fn open(path: &Path) -> Result<Vec<Platform>, String> {
    const MOST_PLATFORMS: usize = 16;
    // SAFETY: it is an OpenCL driver, which the loader would run too. It is never unloaded.
    let library = mem::ManuallyDrop::new(unsafe { Library::new(path) }.map_err(|_| "cannot be loaded")?);
    let (mut ids, mut count) = ([ptr::null_mut(); MOST_PLATFORMS], 0);
    // SAFETY: `cl_khr_icd` gives both functions these types, and the list has the room that is stated.
    unsafe {
        let lookup = library.get::<Lookup>("clGetExtensionFunctionAddress").map_err(|_| "is no ICD")?;
        let list: Option<ListPlatforms> = mem::transmute(lookup(c"clIcdGetPlatformIDsKHR".as_ptr()));
        if list.ok_or("is no ICD")?(MOST_PLATFORMS as u32, ids.as_mut_ptr(), &mut count) != 0 {
            // The nodes of a cluster share their software, but not all have a GPU.
            count = 0;
        }
    }
    Ok(ids.into_iter().take(count as usize).map(Platform::new).collect())
}
