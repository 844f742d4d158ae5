//! The manual against the product: its examples load, and its links lead somewhere.

mod offline {
    use std::path::{Path, PathBuf};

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
        let folders = ["docs", "examples", "inventories", "playbooks", "src", "templates", "tests"];
        let nested = folders.into_iter().flat_map(|folder| files(&format!("{folder}/**/*.md")));
        files("*.md").chain(nested)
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
                if example.starts_with("version =") {
                    // This is the lock file, whose samples in tests/formats are loaded.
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
                // This is the CI workflow, whose commands the tests of saved plans run.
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

    /// A slow test keeps the snapshot true, and this one keeps the README to the snapshot.
    #[test]
    fn the_readme_quotes_the_demo_line_for_line() {
        let read = |name| files(name).next().unwrap().1;
        let (readme, demo) = (read("README.md"), read("tests/snapshots/the_demo.snap"));
        let (_, sample) = readme.split_once("```console\n").unwrap();
        let (sample, _) = sample.split_once("```").unwrap();
        let times = fancy_regex::Regex::new(r"\d+m \d\ds|\d+\.\ds").unwrap();
        let mut shown = demo.lines();
        for line in times.replace_all(sample, "[TIME]").lines().filter(|line| *line != "…") {
            assert!(shown.any(|it| it == line), "the demo does not go on with {line:?}");
        }
    }

    #[test]
    fn a_newcomers_first_mistakes_each_get_a_next_step() {
        let project = Project::new();
        project.offline("validate").exits(2).says("enlist init DIR");
        project.offline("init .").succeeds();
        for (command, step) in [
            ("validate", "add `-i inventory.toml`"),
            ("validate inventory.toml -i inventory.toml", "if it is an inventory, pass it with -i"),
            ("validate none.yml -i inventory.toml", "check the path's spelling"),
            ("show none.plan", "check the path's spelling"),
            ("plan -i inventory.toml --out none/a.plan", "create the folder first"),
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

    fn links(page: &str) -> impl Iterator<Item = String> {
        Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                Some(dest_url.into_string())
            }
            _ => None,
        })
    }

    /// Words are counted as `wc -w` counts them, so examples and the bars of tables count too.
    #[test]
    fn the_manual_outside_the_reference_stays_short() {
        const MOST_WORDS: usize = 20_000;
        let reference = Path::new(ROOT).join("docs/reference");
        let pages = pages().filter(|(path, _)| !path.starts_with(&reference));
        let counts =
            Vec::from_iter(pages.map(|(path, page)| (path, page.split_whitespace().count())));
        let total: usize = counts.iter().map(|(_, words)| words).sum();
        assert!(total <= MOST_WORDS, "{total} words are more than {MOST_WORDS}: {counts:?}");
    }

    #[test]
    fn every_page_is_listed_in_an_index() {
        let indexes = ["README.md", "docs/reference/README.md", "docs/reference/modules.md"];
        let mut listed = Vec::new();
        for (index, page) in indexes.into_iter().flat_map(files) {
            listed.extend(links(&page).map(|link| index.with_file_name(link)));
        }
        let pages = files("docs/**/*.md").map(|(path, _)| path);
        let unlisted: Vec<_> = pages.filter(|path| !listed.contains(path)).collect();
        assert!(unlisted.is_empty(), "link to these from one of {indexes:?}: {unlisted:#?}");
    }

    #[test]
    fn every_page_that_a_message_or_a_comment_names_exists() {
        let name = fancy_regex::Regex::new(r"\bdocs/[\w/-]+\.md").unwrap();
        let patterns =
            ["src/**/*.rs", "inventories/*.toml", "playbooks/*.yml", "templates/**/*.yml"];
        let mut named = Vec::new();
        for (_, text) in patterns.into_iter().flat_map(files) {
            named.extend(name.find_iter(&text).map(|found| found.unwrap().as_str().to_owned()));
        }
        assert!(!named.is_empty());
        named.retain(|page| !Path::new(ROOT).join(page).exists());
        assert!(named.is_empty(), "these pages do not exist: {named:#?}");
    }

    #[test]
    fn every_link_leads_to_a_file_and_a_heading() {
        let mut broken = Vec::new();
        for (path, page) in pages() {
            for dest_url in links(&page) {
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
}
