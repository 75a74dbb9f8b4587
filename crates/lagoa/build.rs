//! Gives the engine a fingerprint of its source, so that a cluster can tell two builds of one version apart.

use std::path::Path;
use std::{fs, io};

/// The crates that a plan passes through. Those that are not beside this one go by its version.
const CRATES: [&str; 11] = [
    "", "-cluster", "-delta", "-files", "-hudi", "-iceberg", "-parquet", "-plan", "-spark", "-store",
    "-table",
];

/// FNV-1a, which every compiler computes alike.
fn add(hash: &mut u32, path: &Path) -> io::Result<()> {
    if path.is_dir() {
        let mut children =
            fs::read_dir(path)?.map(|child| Ok(child?.path())).collect::<io::Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| add(hash, child))?;
    } else if path.extension().is_some_and(|ending| ending == "rs") {
        *hash = fs::read(path)?
            .iter()
            .fold(*hash, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193));
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut hash = 0x811c_9dc5;
    for folder in CRATES.map(|name| format!("../lagoa{name}/src")) {
        if Path::new(&folder).is_dir() {
            println!("cargo::rerun-if-changed={folder}");
            add(&mut hash, folder.as_ref())?;
        }
    }
    println!("cargo::rustc-env=LAGOA_FINGERPRINT={hash:08x}");
    Ok(())
}
