//! A playbook can use the controller's private files and its environment, and cannot show them.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::FORMATS;
use crate::support::{ENLIST, Lab, Project, Ran, play};

const PUBLIC_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIMadeUp me@test";

fn chmod(project: &Project, name: &str, mode: u32) {
    std::fs::set_permissions(project.path(name), Permissions::from_mode(mode)).unwrap();
}

/// The operator's home, which lies outside the project.
fn home() -> Project {
    let home = Project::new();
    for (name, text) in [
        ("word", "sesame-word"),
        ("linked", "sesame-linked"),
        ("text.j2", "sesame-template {{ 1 }}"),
        ("vars.yml", "colour: sesame-vars"),
        ("more.yml", "shape: sesame-more"),
        ("broken.yml", "a: [sesame-broken\n}"),
        ("broken.j2", "{{ sesame_jinja | sesame_filter }"),
        ("archive.tar", &"sesame-archive".repeat(100)),
    ] {
        home.write(name, text);
        chmod(&home, name, 0o600);
    }
    home.write(".ssh/enclosed", "sesame-enclosed");
    home.write(".ssh/id_ed25519.pub", PUBLIC_KEY);
    home.write("open", "open to all");
    chmod(&home, ".ssh", 0o700);
    chmod(&home, "", 0o755);
    home
}

const PLAYBOOK: &str = r#"
- hosts: all
  gather_facts: false
  vars:
    home: "{{ lookup('env', 'HOME') }}"
  vars_files: [OUTSIDE/more.yml]
  tasks:
  - include_vars: OUTSIDE/vars.yml
  - debug: {msg: "{{ item | reverse }} {{ item }}"}
    loop: ["{{ colour }}", "{{ shape }}"]
  - debug: {msg: "{{ lookup('file', 'vault.txt') | reverse }}"}
  - debug: {msg: "{{ lookup('file', 'login-key') | reverse }}"}
  - debug: {msg: "{{ lookup('file', 'link') | reverse }}"}
  - debug: {msg: "{{ lookup('template', home ~ '/text.j2') | reverse }}"}
  - debug: {msg: "{{ lookup('env', 'DEPLOY_KEY') | reverse }}"}
  - copy: {src: "{{ home }}/word", dest: /srv/word, mode: "0644"}
  - copy: {src: "{{ home }}/.ssh/enclosed", dest: /srv/enclosed}
  - copy: {src: link, dest: /srv/linked}
  - copy: {src: vault.txt, dest: /srv/vault}
  - template: {src: "{{ home }}/text.j2", dest: /srv/text}
  - copy: {content: "{{ lookup('env', 'DEPLOY_KEY') }}", dest: /srv/deploy}
  - copy: {src: "{{ home }}/open", dest: /srv/open}
  - copy: {src: "{{ home }}/.ssh/id_ed25519.pub", dest: /srv/key.pub}
  - debug: {msg: "{{ home }} has {{ lookup('file', home ~ '/.ssh/id_ed25519.pub') }}"}
  - command: cat /srv/word /srv/enclosed /srv/linked /srv/vault /srv/deploy
"#;

#[test]
fn private_files_and_the_environment_are_used_and_listed_but_not_shown_or_carried() {
    let (lab, home) = (Lab::light(&["a"]), home());
    let outside = home.path("word").parent().unwrap().display().to_string();
    lab.write("site.yml", PLAYBOOK.replace("OUTSIDE", &outside));
    lab.write("vault.txt", "sesame-vault");
    lab.write("login-key", "sesame-key");
    chmod(&lab, "login-key", 0o600);
    symlink(home.path("linked"), lab.path("link")).unwrap();
    let run = |arguments: &str| {
        let mut command = lab.enlist_command(arguments);
        Ran::of(command.env("HOME", &outside).env("DEPLOY_KEY", "sesame-env")).succeeds()
    };

    let flags = "--vault-password-file vault.txt --private-key login-key";
    let plan = run(&format!("plan site.yml --out site.plan -vvv {flags}"));
    let mut seen =
        plan.says(&format!("{outside} has {PUBLIC_KEY}")).says("+open to all").to_string();
    seen += &run("apply --plan site.plan --yes --log run.log -vvv").to_string();
    for file in ["site.plan", "run.log"] {
        seen += &lab.read(file);
        for format in FORMATS {
            let shown = lab.offline(&format!("show {file} -vvv --format {format}")).succeeds();
            seen += &shown.says("DEPLOY_KEY").says("vault.txt").says("more.yml").to_string();
        }
    }
    assert_eq!(seen.lines().find(|it| it.contains("sesame") || it.contains("emases")), None);

    let report = lab.offline("show site.plan --format json").json();
    let listed = report["private_inputs"].as_array().unwrap().iter();
    let mut names: Vec<_> =
        listed.map(|it| it["name"].as_str().unwrap().replace(&outside, "~")).collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "DEPLOY_KEY link login-key vault.txt ~/.ssh/enclosed ~/more.yml ~/text.j2 ~/vars.yml ~/word"
    );
    assert_eq!(
        lab.on("a", "cd /srv; for f in *; do echo $(stat -c %a $f) $(cut -d' ' -f1 $f); done"),
        "600 sesame-env\n600 sesame-enclosed\n644 ssh-ed25519\n600 sesame-linked\n644 open\n\
         600 sesame-template\n600 sesame-vault\n644 sesame-word"
    );
}

#[test]
fn the_digests_of_a_plan_with_a_vault_need_its_password() {
    let lab = Lab::light(&["a"]);
    lab.write("right", "sesame-vault");
    lab.write("other", "another");
    lab.write("group_vars/all.yml", "pin: weak");
    let encrypt = ["encrypt", "--vault-password-file", "right", "group_vars/all.yml"];
    Ran::of(lab.command("ansible-vault").env("LC_ALL", "C.UTF-8").args(encrypt)).succeeds();
    lab.write("site.yml", play("  - copy: {content: '{{ pin }}', dest: /srv/pin}\n"));
    lab.enlist("plan site.yml --out site.plan --vault-password-file right").succeeds();
    let plan: serde_json::Value = serde_json::from_str(&lab.read("site.plan")).unwrap();
    assert_eq!(plan["key"]["has_vault_password"], true);
    let mut files = plan["inputs"]["files"].as_object().unwrap().values();
    assert!(files.find_map(|file| file["digest"].as_str()).unwrap().starts_with("pbkdf2:"));

    let apply = "apply --plan site.plan --yes --vault-password-file other";
    lab.enlist(apply).exits(2).says("the vault password is wrong");
    lab.enlist(&format!("{apply} --vault-password-file right")).succeeds();
    assert_eq!(lab.on("a", "stat -c %a /srv/pin; cat /srv/pin"), "600\nweak");
}

mod offline {
    use super::*;

    #[test]
    fn a_mistake_in_a_private_file_quotes_none_of_it() {
        let (project, home) = (Project::new(), home());
        let outside = home.path("word").parent().unwrap().display().to_string();
        let refuses = |arguments: &str| {
            let mut command = project.command(ENLIST);
            command.args(arguments.split(' ')).env("DEPLOY_KEY", "sesame-env");
            Ran::of(&mut command).exits(2).never_says("sesame")
        };
        project.write("hosts", "a");
        for task in [
            "include_vars: @/broken.yml",
            "include_vars: @/word",
            "import_tasks: @/word",
            "import_tasks: @/vars.yml",
            "include_tasks: @/broken.yml",
            "template: {src: @/broken.j2, dest: /x}",
            "debug: {msg: \"{{ lookup('template', '@/broken.j2') }}\"}",
            "unarchive: {src: @/archive.tar, dest: /x}",
            "wait_for: {port: \"{{ lookup('file', '@/word') }}\"}",
            "package: {name: \"{{ lookup('env', 'DEPLOY_KEY') }} x\"}",
        ] {
            project.write("site.yml", play(&format!("  - {}\n", task.replace('@', &outside))));
            refuses("plan site.yml -i hosts --offline --format json");
        }
        project.write("site.yml", "- hosts: all");
        for (link, arguments) in [
            ("linked.ini", "inventory --list -i linked.ini"),
            ("linked.toml", "inventory --list -i linked.toml"),
            ("linked.yml", "validate linked.yml -i hosts"),
            ("group_vars/all.yml", "validate site.yml -i hosts"),
            ("ansible.cfg", "validate site.yml -i hosts"),
        ] {
            project.write("group_vars/.keep", "");
            symlink(home.path("word"), project.path(link)).unwrap();
            refuses(arguments).says(link);
            std::fs::remove_file(project.path(link)).unwrap();
        }
        project.write("ansible.cfg", "[defaults]\ninventory = $DEPLOY_KEY");
        refuses("validate site.yml").says("ansible.cfg:2");
    }

    #[test]
    fn a_project_and_an_inventory_in_private_folders_are_shown() {
        let project = Project::new();
        project.write(
            "site/site.yml",
            play("  - debug: {msg: \"{{ lookup('file', 'a') }} {{ b }}\"}\n"),
        );
        project.write("site/a", "from the project");
        project.write("elsewhere/hosts", "a");
        project.write("elsewhere/group_vars/all.yml", "b: and the inventory");
        chmod(&project, "site/a", 0o600);
        chmod(&project, "", 0o700);
        let mut command = project.command(ENLIST);
        command.current_dir(project.path("site"));
        let ran = Ran::of(command.args("plan site.yml -i ../elsewhere/hosts --offline".split(' ')));
        ran.succeeds().says("from the project and the inventory").never_says("kept secret");
    }
}
