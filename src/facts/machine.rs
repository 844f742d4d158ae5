//! Facts about the processors, the memory and the firmware that few playbooks read.

use serde_json::{Value, json};

use super::{Collector, Facts, known};
use crate::remote::sections::{self, Sections};
use crate::remote::{Identity, Reply};
use crate::sh;

const FACTS: [&str; 21] = [
    "processor",
    "processor_nproc",
    "memory_mb",
    "form_factor",
    "system_vendor",
    "bios_date",
    "bios_vendor",
    "bios_version",
    "board_asset_tag",
    "board_name",
    "board_serial",
    "board_vendor",
    "board_version",
    "chassis_asset_tag",
    "chassis_serial",
    "chassis_vendor",
    "chassis_version",
    "product_name",
    "product_serial",
    "product_uuid",
    "product_version",
];

/// The chassis types of SMBIOS, which are numbered from 1.
const FORM_FACTORS: &str = "Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,\
    Portable,Laptop,Notebook,Hand Held,Docking Station,All In One,Sub Notebook,Space-saving,\
    Lunch Box,Main Server Chassis,Expansion Chassis,Sub Chassis,Bus Expansion Chassis,\
    Peripheral Chassis,RAID Chassis,Rack Mount Chassis,Sealed-case PC,Multi-system,CompactPCI,\
    AdvancedTCA,Blade,Blade Enclosure,Tablet,Convertible,Detachable,IoT Gateway,Embedded PC,\
    Mini PC,Stick PC";

pub const MACHINE: Collector = Collector {
    name: "firmware",
    facts: &FACTS,
    script: || {
        sh!(
            sections::prelude(),
            "section nproc; nproc; section proc; cat /proc/meminfo /proc/cpuinfo
cd /sys/class/dmi/id && show bios_* board_* chassis_* product_* sys_vendor"
        )
    },
    parse,
};

fn parse(reply: &Reply, _: &Identity) -> Facts {
    let text = reply.text();
    let files = Sections::new(&text);
    let pairs = || {
        files
            .text("proc")
            .lines()
            .filter_map(|it| it.split_once(':'))
            .map(|(key, it)| (key.trim(), it.trim()))
    };
    let megabytes = |name| {
        let kilobytes = pairs().find(|(key, _)| *key == name)?.1.split(' ').next()?;
        Some((kilobytes.parse::<u64>().ok()? / 1024) as i64)
    };
    let [total, free, cached, buffers, swap, swap_free, swap_cached] =
        ["MemTotal", "MemFree", "Cached", "Buffers", "SwapTotal", "SwapFree", "SwapCached"]
            .map(|it| megabytes(it).unwrap_or(0));
    let is_of_a_processor =
        |key| ["processor", "vendor_id", "model name", "Processor", "cpu", "Vendor"].contains(&key);
    let firmware = |file| files.get(file).filter(|it| !it.is_empty()).unwrap_or("NA");
    let chassis = firmware("chassis_type").parse::<usize>().ok().and_then(|it| it.checked_sub(1));
    let mut facts = known(json!({
        "processor": pairs().filter(|(key, _)| is_of_a_processor(*key)).map(|(_, it)| it).collect::<Value>(),
        "processor_nproc": files.text("nproc").parse::<u32>().ok(),
        "memory_mb": {
            "real": { "total": total, "used": total - free, "free": free },
            "nocache": { "free": free + cached + buffers, "used": total - free - cached - buffers },
            "swap": { "total": swap, "free": swap_free, "used": swap - swap_free, "cached": swap_cached },
        },
        "form_factor": chassis.and_then(|at| FORM_FACTORS.split(',').nth(at)).unwrap_or("NA"),
        "system_vendor": firmware("sys_vendor"),
    }));
    let named_like_files = FACTS.iter().skip_while(|name| **name != "bios_date");
    facts.extend(named_like_files.map(|name| ((*name).into(), firmware(name).into())));
    facts
}
