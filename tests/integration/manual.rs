//! The manual against the product: its examples load, its links lead somewhere, and the folders
//! of `src/` keep the order that it gives.

mod offline {
    use std::path::{Path, PathBuf};

    use fancy_regex::Regex;
    use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

    use crate::support::{Project, Ran};

    const ROOT: &str = env!("CARGO_MANIFEST_DIR");
    const INVENTORY: &str = "[control_plane.hosts.cp1]
[dns.hosts.tower]
[nodes.hosts.node1]
[new_nodes.hosts.node6]
[all.vars.edge_partitions]
plant-north = { category = 'IES', border_group = 'north-1', node_subnets = ['10.21.0.0/24'] }
";

    fn files(pattern: &str) -> impl Iterator<Item = (PathBuf, String)> + use<> {
        let paths = glob::glob(&format!("{ROOT}/{pattern}")).unwrap().map(Result::unwrap);
        paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
    }

    fn pages() -> impl Iterator<Item = (PathBuf, String)> {
        files("README.md").chain(files("docs/**/*.md"))
    }

    fn examples(language: &str) -> Vec<String> {
        let mut found = Vec::new();
        for (_, page) in pages() {
            let mut events = Parser::new(&page);
            while let Some(event) = events.next() {
                if event == Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language.into()))) {
                    let texts = events.by_ref().map_while(|event| match event {
                        Event::Text(text) => Some(text.into_string()),
                        _ => None,
                    });
                    found.push(texts.collect());
                }
            }
        }
        assert!(!found.is_empty(), "no {language} example");
        found
    }

    fn assert_takes(project: &Project, command: &str, example: &str) {
        println!("{example}");
        project.offline(command).succeeds();
    }

    #[test]
    fn the_example_inventories_and_manifests_load() {
        for (language, name) in [("ini", "hosts"), ("toml", "hosts.toml")] {
            for example in examples(language) {
                let project = Project::new();
                if example.starts_with("[plugins.") || example.starts_with("version =") {
                    // containerd's config, and the lock, of which tests/formats has a sample.
                    example.parse::<toml::Table>().unwrap();
                } else if example.starts_with("[templates.") {
                    project.write("enlist.toml", &example);
                    enlist::project::Manifest::read(&project.path("")).unwrap();
                } else {
                    project.write(name, &example);
                    assert_takes(&project, &format!("inventory -i {name} --list"), &example);
                }
            }
        }
    }

    #[test]
    fn the_example_playbooks_tasks_and_templates_load() {
        let project = Project::new();
        project.write("inventory.toml", INVENTORY);
        project.write("config.toml.j2", "");
        for example in examples("yaml") {
            let play = "- hosts: new_nodes\n";
            let inside = format!("  {}", example.replace('\n', "\n  "));
            let playbook = match example.split(':').next().unwrap() {
                "all" => {
                    project.write("hosts.yml", &example);
                    assert_takes(&project, "inventory -i hosts.yml --list", &example);
                    continue;
                }
                // A CI workflow, whose commands the tests of saved plans run.
                "name" => continue,
                "description" | "tasks" => {
                    let name = if example.contains("motd") { "motd" } else { "host-settings" };
                    project.write(&format!("templates/{name}/template.yml"), &example);
                    assert_takes(&project, &format!("templates show {name}"), &example);
                    continue;
                }
                _ if example.contains("hosts: ") && example.starts_with('-') => example.clone(),
                _ if example.starts_with('-') => format!("{play}  tasks:\n{inside}"),
                _ => format!("{play}{inside}"),
            };
            project.write("site.yml", playbook);
            assert_takes(&project, "validate site.yml -i inventory.toml", &example);
        }
    }

    #[test]
    fn a_newcomers_first_mistakes_each_get_a_next_step() {
        let project = Project::new();
        project.offline("validate").exits(2).says("enlist init DIR");
        project.offline("init .").succeeds();
        for (command, step) in [
            ("validate", "add `-i inventory.toml`"),
            ("validate inventory.toml -i inventory.toml", "an inventory goes after -i"),
            ("validate none.yml -i inventory.toml", "check the path's spelling"),
            ("show none.plan", "check the path's spelling"),
            ("plan -i inventory.toml --out none/a.plan", "make the folder first"),
        ] {
            project.offline(command).exits(2).says(step);
        }
    }

    #[test]
    fn bash_completes_a_command_and_each_has_a_man_page() {
        let project = Project::new();
        project.write("complete", project.offline("completions bash").succeeds().stdout);
        let script =
            ". ./complete; COMP_WORDS=(enlist sca); COMP_CWORD=1; _enlist enlist sca enlist
            echo \"<$COMPREPLY>\"";
        Ran::of(project.command("bash").args(["-c", script])).succeeds().says("<scaleup>");
        project.offline("man-pages man").succeeds();
        assert!(project.read("man/enlist-templates-eject.1").contains("before\\-join"));
    }

    fn anchors(page: &str) -> Vec<String> {
        let (mut anchors, mut heading) = (Vec::new(), String::new());
        for event in Parser::new(page) {
            match event {
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(text) | Event::Code(text) => heading += &text,
                Event::End(TagEnd::Heading(_)) => {
                    heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                    anchors.push(heading.to_lowercase().replace(' ', "-"));
                }
                _ => {}
            }
        }
        anchors
    }

    #[test]
    fn every_link_leads_to_a_file_and_a_heading() {
        let mut broken = Vec::new();
        for (path, page) in pages() {
            for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
                let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                else {
                    continue;
                };
                let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
                let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
                let has_anchor =
                    || anchors(&std::fs::read_to_string(&target).unwrap()).contains(&anchor.into());
                if !(file.contains("://") || target.exists() && (anchor.is_empty() || has_anchor()))
                {
                    broken.push(format!("{}: {dest_url}", path.display()));
                }
            }
        }
        assert!(broken.is_empty(), "{broken:#?}");
    }

    #[test]
    fn a_folder_imports_only_from_those_above_it_in_the_architecture() {
        let rows = include_str!("../../docs/architecture.md").lines();
        let folders: Vec<_> =
            rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once("/` |")?.0)).collect();
        let import = Regex::new(r"crate::(\w+)").unwrap();
        let mut upward = Vec::new();
        for (path, code) in files("src/*/**/*.rs") {
            let path = path.strip_prefix(Path::new(ROOT).join("src")).unwrap().to_str().unwrap();
            if path.contains("test") || path.contains("fuzz") {
                continue;
            }
            let rank = |name: &str| folders.iter().position(|folder| *folder == name);
            let own = rank(path.split('/').next().unwrap()).expect(path);
            let product = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for found in import.captures_iter(product).map(Result::unwrap) {
                if rank(&found[1]).is_some_and(|used| used > own) {
                    upward.push(format!("{path} uses {}", &found[1]));
                }
            }
        }
        assert!(upward.is_empty(), "{upward:#?}");
    }
}
