//! Lists the devices, best first, and marks the one that `Context::new` uses.

use gpuvec::{Context, Device};

fn main() -> gpuvec::Result<()> {
    let (all, default) = (Device::all()?, Context::new()?.device().clone());
    assert!(all.contains(&default));
    for device in all {
        let abilities = [
            ("f64", device.has_f64()),
            ("exact division", device.has_exact_division()),
            ("subnormals", device.has_subnormals()),
            ("SPIR-V", device.has_spirv()),
        ];
        let has: Vec<_> = abilities.into_iter().filter_map(|(name, has)| has.then_some(name)).collect();
        println!("{} {device}", if device == default { '*' } else { ' ' });
        println!("    {:?}, {} MiB; {}", device.kind(), device.memory() >> 20, has.join(", "));
    }
    if let Some(reason) = Device::why_no_opencl() {
        println!("note: {reason}");
    }
    Ok(())
}
