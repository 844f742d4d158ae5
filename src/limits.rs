//! How much of each input enlist takes. `make reference` writes docs/reference/limits.md's table from here.

/// Each constant's comment is its row in the manual.
macro_rules! limits {
    ($($area:literal { $($(#[doc = $what:literal])+ $name:ident: $type:ty = $most:expr, $unit:ident;)+ })+) => {
        $($($(#[doc = $what])+ pub const $name: $type = $most;)+)+

        /// Returns a row for each limit, with its area, its description and its value.
        pub fn table() -> Vec<[String; 3]> {
            vec![$($([$area.into(), concat!($($what),+).into(), $unit($name)]),+),+]
        }
    };
}

limits! {
    "Files" {
        /// Any file that is read as text: an inventory, `ansible.cfg`, variables, a vault, a playbook,
        /// a role's or task template's file, `enlist.toml`, its lock, `-e @FILE`, a lookup's file
        FILE_BYTES: u64 = 32 << 20, size;
        /// Keys and values in a YAML, JSON, TOML or INI file. In TOML and INI, each `=`, comma and
        /// opening bracket counts as one; in TOML, each dot too.
        FILE_VALUES: usize = 3_000_000, count;
        /// Lists and maps inside each other, in YAML, JSON and INI
        FILE_NESTING: usize = 100, count;
        /// Lists and tables inside each other in TOML, and the parts of a dotted key
        TOML_NESTING: usize = 80, count;
        /// Values that the aliases of one YAML file expand to; 32 bytes of text count as one
        ALIASED_VALUES: usize = 5_000_000, count;
        /// A line of an INI inventory
        INI_LINE_BYTES: usize = 1 << 20, size;
        /// Folders inside each other, in a folder of inventories or variables
        FOLDER_NESTING: usize = 16, count;
        /// Entries in such a folder, or that one wildcard has to look at
        FOLDER_ENTRIES: usize = 100_000, count;
        /// The wait for something to open a named pipe for writing
        PIPE_SECONDS: u64 = 2, seconds;
        /// A vault password's file, or what its program prints
        PASSWORD_BYTES: u64 = 1 << 20, size;
        /// A saved plan, or a run's log
        STORED_BYTES: u64 = 1 << 30, size;
        /// Errors that are reported at once
        REPORTED_ERRORS: usize = 100, count;
    }
    "Inventory" {
        /// Hosts, in total or in one range
        HOSTS: usize = 100_000, count;
        /// Mentions of hosts, with ranges expanded
        HOST_MENTIONS: usize = 1_000_000, count;
        /// Groups
        GROUPS: usize = 10_000, count;
        /// Groups inside each other
        GROUP_NESTING: usize = 64, count;
        /// Members of all groups together, inherited ones included
        MEMBERSHIPS: usize = 10_000_000, count;
        /// A host entry, or a group's or variable's name
        NAME_BYTES: usize = 255, size;
        /// What an executable inventory prints, on each of its two streams
        PROGRAM_BYTES: u64 = 32 << 20, size;
        /// One call of an executable inventory
        PROGRAM_SECONDS: u64 = 600, seconds;
        /// Terms in a host pattern
        PATTERN_TERMS: usize = 100_000, count;
        /// Wildcards and regular expressions in a host pattern
        PATTERN_REGEXES: usize = 1_000, count;
        /// Lines of `inventory --graph`
        GRAPH_LINES: usize = 2_000_000, count;
    }
    "Playbook" {
        /// Tasks, with templates, roles and includes expanded
        TASKS: usize = 20_000, count;
        /// Included files and task templates inside each other
        INCLUDE_NESTING: usize = 32, count;
        /// Includes inside each other that are loaded during the run, as in a file that includes itself
        DEFERRED_NESTING: usize = 200, count;
        /// Roles that depend on each other in a chain
        ROLE_NESTING: usize = 32, count;
        /// Items of a loop, of `sequence` and of `nested`
        LOOP_ITEMS: usize = 100_000, count;
        /// Items of a loop that sets `ansible_loop.allitems`
        LOOP_ALL_ITEMS: usize = 1_000, count;
        /// Files in a Git source of task templates
        SOURCE_FILES: usize = 10_000, count;
        /// The total size of the files in a Git source
        SOURCE_BYTES: u64 = 32 << 20, size;
        /// Folders inside each other in a Git source
        SOURCE_NESTING: usize = 32, count;
    }
    "Jinja" {
        /// A template, and the text that a playbook's value renders to
        TEMPLATE_BYTES: usize = 16 << 20, size;
        /// The depth of a template's syntax: an operator or `elif` counts as 1, and an open tag,
        /// bracket, `if` or `for` as 5
        SYNTAX_DEPTH: usize = 200, count;
        /// The depth of a template's calls: a loop counts as 1, and a macro as about 6
        CALL_DEPTH: usize = 150, count;
        /// Steps of a template, together with the templates that wait for its result. Building 64
        /// bytes is one step.
        STEPS: u64 = 5_000_000, count;
        /// Steps of a template and of all the variables that it reads, one after another
        ALL_STEPS: u64 = 200_000_000, count;
        /// The total size of the variables that a template has read
        READ_BYTES: usize = 512 << 20, size;
        /// A value that is built, printed or returned, a lookup's result, and a loop's items. Each item
        /// counts 32 bytes besides its text.
        VALUE_BYTES: usize = 64 << 20, size;
        /// Lists and maps inside each other in such a value
        VALUE_NESTING: usize = 128, count;
        /// Items of a list that a filter takes or makes
        LIST_ITEMS: usize = 1_000_000, count;
        /// Items of `range`
        RANGE_ITEMS: usize = 100_000, count;
        /// Variables that are defined in terms of each other, and `template` lookups, in a chain
        VARIABLE_NESTING: usize = 40, count;
        /// Variables that one task renders
        VARIABLE_READS: usize = 1_000_000, count;
        /// A regular expression
        REGEX_BYTES: usize = 1 << 20, size;
        /// Backtracking steps in the search for one match
        REGEX_STEPS: usize = 1_000_000, count;
    }
    "Modules" {
        /// Entries in a folder that is copied, searched or recursed
        TREE_ENTRIES: usize = 10_000, count;
        /// Members of an archive that `unarchive` compares
        ARCHIVE_MEMBERS: usize = 10_000, count;
        /// A chart's archive that `helm_release` sends
        CHART_BYTES: u64 = 4 << 20, size;
        /// A file in a script that `enlist script` writes
        SCRIPTED_BYTES: u64 = 16 << 20, size;
        /// Members of an archive of images
        IMAGE_MEMBERS: usize = 100_000, count;
        /// The total size of the manifests in an archive of images
        IMAGE_MANIFEST_BYTES: usize = 64 << 20, size;
        /// The unpacked size of an archive of files or images
        ARCHIVE_BYTES: u64 = 256 << 30, size;
        /// The headers of one member of an archive
        MEMBER_HEADER_BYTES: u64 = 1 << 20, size;
        /// A member's name, or its link's target
        MEMBER_NAME_BYTES: usize = 4096, size;
        /// A file of CA certificates
        CERTIFICATE_BYTES: u64 = 1 << 20, size;
        /// Rules that one `firewall_port` makes
        FIREWALL_RULES: usize = 1_000, count;
    }
    "Hosts" {
        /// A file that is edited, slurped or fetched. `copy` streams any size.
        CONTENT_BYTES: u64 = 16 << 20, size;
        /// The journal, as `clear` reads it
        JOURNAL_BYTES: usize = 48 << 20, size;
        /// What a command, a probe or a fact collector prints, on each of its two streams
        OUTPUT_BYTES: usize = 64 << 20, size;
        /// Files and directories that a new control-plane host gets from an existing one
        CONTROL_PLANE_FILES: usize = 200, count;
        /// One such file
        CONTROL_PLANE_FILE_BYTES: usize = 4 << 20, size;
    }
}

/// Formats a size, such as `32 MiB`.
pub fn size(bytes: impl TryInto<u64>) -> String {
    let bytes = bytes.try_into().unwrap_or(u64::MAX);
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| bytes >> shift > 0).unwrap_or((0, "bytes"));
    format!("{} {unit}", bytes >> shift)
}

/// Formats a number, such as `100,000`.
pub fn count(number: impl ToString) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

fn seconds(seconds: u64) -> String {
    format!("{seconds} s")
}
