//! Files, folders, inventories and playbooks.

mod offline {
    use std::os::unix::fs::symlink;

    use enlist::limits::*;

    use super::super::nested;
    use crate::support::{Project, Ran, play};

    #[test]
    fn a_file_without_end_is_refused_wherever_a_file_is_read() {
        let plain = "validate play.yml -i hosts";
        for (file, task, arguments) in [
            ("endless", "debug:", "inventory --list -i endless"),
            ("endless", "debug:", "validate endless -i hosts"),
            ("endless", "debug:", "validate play.yml -i hosts -e @endless"),
            ("ansible.cfg", "debug:", plain),
            ("group_vars/all.yml", "debug:", plain),
            ("host_vars/h1.yml", "debug:", plain),
            ("endless", "import_tasks: endless", plain),
            ("endless", "include_vars: endless", plain),
            ("endless", "template: {src: endless, dest: /a}", plain),
            ("endless", "debug: {msg: \"{{ lookup('file', 'endless') }}\"}", plain),
        ] {
            let project = Project::with_a_host();
            project.task(task);
            std::fs::create_dir_all(project.path(file).parent().unwrap()).unwrap();
            symlink("/dev/zero", project.path(file)).unwrap();
            project.refuses(arguments, [file, "limit of 32 MiB"]);
        }
        let project = Project::with_a_host();
        project.refuses(
            "inventory --list -i hosts --vault-password-file /dev/zero",
            ["zero", "1 MiB"],
        );
        project.refuses("show /dev/zero", ["zero", "is not a saved plan"]);
        for (name, most, arguments) in
            [("plan", STORED_BYTES, "show plan"), ("enlist.toml", FILE_BYTES, "templates list")]
        {
            project.write(name, "{");
            let file = std::fs::File::options().write(true).open(project.path(name)).unwrap();
            file.set_len(most + 1).unwrap();
            project.refuses(arguments, [name, &size(most)]);
        }
    }

    #[test]
    fn a_pipe_is_read_if_something_writes_to_it() {
        let project = Project::with_a_host();
        Ran::of(project.command("mkfifo").arg("pipe")).succeeds();
        std::thread::scope(|threads| {
            let project = &project;
            for arguments in [
                "inventory --list -i pipe",
                "show pipe",
                "inventory --list -i hosts --vault-password-file pipe",
            ] {
                threads.spawn(move || project.refuses(arguments, ["pipe", "for 2 s"]));
            }
        });
        // A writer that is there may take longer than that.
        let slow = "exec >pipe; sleep 2.5; echo late";
        let mut writer = project.command("sh").args(["-c", slow]).spawn().unwrap();
        project.capped("inventory -i pipe --list").succeeds().says("late");
        assert!(writer.wait().unwrap().success());
    }

    #[test]
    fn a_program_that_prints_without_end_is_stopped() {
        let project = Project::with_a_host();
        for script in ["exec yes", "exec yes >&2"] {
            project.write_program("cloud", script);
            project.refuses(
                "inventory --list -i ./cloud --allow-inventory-commands",
                ["cloud", "limit of 32 MiB"],
            );
        }
        project.write_program("pass", "exec yes");
        project.refuses("inventory --list -i hosts --vault-password-file pass", ["pass", "1 MiB"]);
    }

    #[test]
    fn each_format_takes_its_deepest_nesting_and_no_more() {
        let project = Project::with_a_host();
        for (name, start, most) in [
            ("a.ini", "h\n[all:vars]\nx=", FILE_NESTING),
            ("a.yml", "all:\n  hosts: {h: {}}\n  vars:\n    x: ", FILE_NESTING - 3),
            ("a.toml", "[all.hosts.h]\nx = ", TOML_NESTING),
        ] {
            let arguments = format!("inventory --list -i {name}");
            project.write(name, format!("{start}{}\n", nested(most, "")));
            project.capped(&arguments).succeeds();
            for depth in [most + 1, 100_000] {
                project.write(name, format!("{start}{}\n", nested(depth, "")));
                project.refuses(&arguments, [name, " deep"]);
            }
        }
        project.write("a.toml", format!("{} = 1", ["a"; 10_000].join(".")));
        project.refuses("inventory --list -i a.toml", ["a.toml", "80 deep"]);
        let extra = format!("{} -e '{{a: {}}}'", project.task("debug:"), nested(30_000, ""));
        project.refuses(&extra, ["-e", "100 deep"]);
    }

    #[test]
    fn an_inventory_that_stands_for_too_much_is_refused() {
        let laughs = (1..30).map(|at| format!("a{at}: &a{at} [*a{0}, *a{0}]\n", at - 1));
        let lines = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
        let project = Project::new();
        for (name, text, limit) in [
            ("a.yml", format!("a0: &a0 [1]\n{}", laughs.collect::<String>()), "5000000"),
            ("a.toml", format!("a = [{}]", "1,1,1,1,\n".repeat(FILE_VALUES / 4)), "3,000,000"),
            ("a.ini", "h a=1,1,1\n".repeat(FILE_VALUES / 2), "3,000,000"),
            ("a.ini", "h ".repeat(INI_LINE_BYTES), "1 MiB"),
            ("a.ini", "n[0:99999999999999]".into(), "100000 hosts"),
            ("a.ini", "n[a:z][a:z][a:z][a:z]".into(), "100000 hosts"),
            ("a.ini", "n".repeat(NAME_BYTES + 1), "255 bytes"),
            (
                "a.ini",
                lines(99, |at| format!("[g{at}:children]\ng{}\n", at + 1)) + "[g99]",
                "64 deep",
            ),
        ] {
            project.write(name, text);
            project.refuses(&format!("inventory --list -i {name}"), [name, limit]);
        }
        project.write("a.ini", lines(GROUPS, |at| format!("[g{at}]\n")));
        project.refuses("inventory --list -i a.ini", ["inventory", "10000 groups"]);
        project.write("hosts", "h1");
        let limit = format!("{} --limit {}", project.task("debug:"), "h*,".repeat(1001));
        project.refuses(&limit, ["--limit", "1,000 wildcards"]);
    }

    #[test]
    fn ten_thousand_hosts_can_be_named_one_by_one_and_looped_over() {
        let project = Project::new();
        let lines = |line: fn(usize) -> String| (0..10_000).map(line).collect::<String>();
        project.write("hosts", lines(|at| format!("n{at}.example.test rack={at}\n")));
        let racks = lines(|at| format!("  n{at}.example.test: r{at}\n"));
        project.write("group_vars/all.yml", format!("racks:\n{racks}"));
        let each = "{% for h in groups.all %}{{ racks[h] }} {{ hostvars[h].rack }};{% endfor %}";
        let check = format!(
            "  - assert: {{that: \"table.endswith(';r9999 9999;')\"}}\n    vars: {{table: '{each}'}}\n"
        );
        let all = lines(|at| format!("n{at}.example.test,"));
        project.write("play.yml", play(&check).replace("hosts: all", &format!("hosts: {all}")));
        project.capped("validate play.yml -i hosts --limit n7.example.test").succeeds();
    }

    #[test]
    fn links_cannot_make_a_folder_endless() {
        let project = Project::with_a_host();
        for level in 0..12 {
            project.write(&format!("d{level}/.keep"), "");
            for link in 0..20 {
                let link = project.path(&format!("d{level}/l{link}"));
                symlink(format!("../d{}", level + 1), link).unwrap();
            }
        }
        (0..5000).for_each(|at| project.write(&format!("d11/.{at}"), ""));
        project.refuses("inventory --list -i d0", ["d0", "100,000 files"]);
        let glob = "debug: {msg: \"{{ query('fileglob', 'd9/*/*/*') }}\"}";
        project.refuses(project.task(glob), ["play.yml", "100,000 files"]);
        project.write("round/a.yml", "a: 1");
        for link in ["x", "y", "z"] {
            symlink(".", project.path("round").join(link)).unwrap();
        }
        project.refuses(project.task("include_vars: {dir: round}"), ["round", "16 folders"]);
    }

    #[test]
    fn task_templates_nest_to_their_limit() {
        let project = Project::with_a_host();
        let arguments = project.task("use: t1");
        let chain = |length: usize| {
            for at in 1..=length {
                let next = if at < length { format!("use: t{}", at + 1) } else { String::new() };
                project.write(&format!("templates/t{at}/template.yml"), format!("tasks: [{next}]"));
            }
        };
        chain(INCLUDE_NESTING);
        project.capped(arguments).succeeds();
        chain(INCLUDE_NESTING + 1);
        project.refuses(arguments, ["template.yml", "32 nested task templates"]);
    }

    #[test]
    fn includes_nest_to_their_limit_with_the_deepest_blocks_and_do_not_multiply() {
        let project = Project::with_a_host();
        let arguments = project.task("import_tasks: t1.yml");
        let chain = |length: usize, tasks: &dyn Fn(String) -> String| {
            for at in 1..length {
                let next = format!("{{import_tasks: t{}.yml}}", at + 1);
                project.write(&format!("t{at}.yml"), tasks(next));
            }
            project.write(&format!("t{length}.yml"), "[]");
        };
        let in_blocks = |next| format!("[{}{next}{}]", "{block: [".repeat(48), "]}".repeat(48));
        chain(INCLUDE_NESTING - 1, &in_blocks);
        project.capped(arguments).succeeds();
        chain(INCLUDE_NESTING + 1, &in_blocks);
        project.refuses(arguments, [".yml", "32 nested files"]);
        chain(12, &|next| format!("[{}]", format!("{next},").repeat(9)));
        project.refuses(arguments, ["playbook", "20000 tasks"]);
    }
}

mod slow {
    use enlist::limits::{FILE_VALUES, HOSTS};

    use crate::support::Project;

    #[test]
    fn the_most_hosts_are_read_and_the_densest_yaml_is_not() {
        let project = Project::new();
        project.write("hosts", format!("n[1:{HOSTS}]\n"));
        project.capped("inventory -i hosts --host n100000").succeeds();
        project.write("hosts", format!("n[1:{HOSTS}]\nanother\n"));
        project.refuses("inventory --list -i hosts", ["hosts:2", "100000 hosts"]);
        project.write("a.yml", format!("a:\n{}", "- 1\n".repeat(FILE_VALUES + 1)));
        project.refuses("inventory --list -i a.yml", ["a.yml", "3,000,000 values"]);
    }
}
