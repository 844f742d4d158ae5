//! What `ansible-vault` has encrypted is opened where it is used, and shown nowhere.

use super::{ansible, assert_holds, project};
use crate::support::{ENLIST, Lab, Project, Ran, play};

const BOTH: &str = "-i hosts --vault-password-file one --vault-id prod@two";

fn vaulted() -> Project {
    let project = project(&[
        ("one", "first\r\n"),
        ("two", "second"),
        ("hosts", "h"),
        ("group_vars/all/vault.yml", "in_file: sesame-1\nbroken: '{{ sesame_3 }}'"),
        ("extra.yml", "in_extra: sesame-4"),
    ]);
    let vault = |arguments| ansible(&project, "ansible-vault", arguments).stdout;
    vault("encrypt --vault-password-file one group_vars/all/vault.yml extra.yml");
    let value = vault("encrypt_string --vault-id prod@two -n inline 'sesame-2 {{'");
    project.write("host_vars/h.yml", value);
    project
}

#[test]
fn files_and_values_are_opened_and_never_shown() {
    let project = vaulted();
    let opened = ["in_file[-1] == '1'", "inline[-4:] == '2 {{'", "in_extra[-1] == '4'"];
    assert_holds(&project, &format!("{BOTH} -e @extra.yml"), &opened);

    let inline = std::fs::read_to_string(project.path("host_vars/h.yml")).unwrap();
    let in_play = inline.replace("inline", "in_play").replace('\n', "\n    ");
    let tasks = ["in_file", "inline", "in_play"].map(|it| format!("  - debug: {{ var: {it} }}\n"));
    project.write("site.yml", format!("{}  vars:\n    {in_play}", play(&tasks.concat())));
    project.write("broken.yml", play("  - debug: { msg: '{{ broken }}' }"));
    for (command, status, says) in [
        ("plan site.yml --offline -v", 0, "debug"),
        ("plan site.yml --offline --format json", 0, "debug"),
        ("validate broken.yml", 2, "vault.yml:2"),
        ("inventory --list", 0, "(secret)"),
        ("inventory --host h --explain in_file", 0, "vault.yml:1"),
        ("inventory --to toml", 2, "vaulted file"),
    ] {
        project.offline(&format!("{command} {BOTH}")).exits(status).says(says).never_says("sesame");
    }

    // A lone value needs no password until it is used, and stays encrypted in a conversion.
    std::fs::remove_dir_all(project.path("group_vars")).unwrap();
    let listed = ansible(&project, "ansible-inventory", "-i hosts --list").json();
    assert_eq!(project.offline("inventory -i hosts --list").json(), listed);
    project.write("site.yml", play("  - debug: { var: inline }"));
    for (flags, says) in
        [("", "no vault password was given"), ("--vault-id one", "password is wrong or")]
    {
        project.offline(&format!("validate site.yml -i hosts {flags}")).exits(2).says(says);
    }
    let toml = project.offline("inventory -i hosts --to toml").never_says("sesame").stdout;
    std::fs::remove_dir_all(project.path("host_vars")).unwrap();
    project.write("all.toml", toml);
    assert_holds(&project, "-i all.toml --vault-id two", &["inline[-4:] == '2 {{'"]);
}

#[test]
fn a_password_comes_from_a_prompt_the_environment_or_a_program() {
    let project = vaulted();
    project.write("site.yml", play("  - debug: { var: in_file }"));
    let validate = |more: &str| project.offline(&format!("validate site.yml -i hosts {more}"));
    validate("").exits(2).says("vault.yml:1").says("no vault password was given");
    validate("--vault-password-file two").exits(2).says("password is wrong");
    let enlist = || {
        let mut command = project.command(ENLIST);
        command.args(["validate", "site.yml", "-i", "hosts"]);
        command
    };
    Ran::of(enlist().arg("-J").stdin(std::fs::File::open(project.path("one")).unwrap())).succeeds();
    Ran::of(enlist().env("ANSIBLE_VAULT_PASSWORD_FILE", "~/one")).succeeds();

    project.write_program("keys-client.sh", "touch ran; [ $2 = other ] || echo first");
    project.write("ansible.cfg", "[defaults]\nvault_password_file = keys-client.sh");
    validate("").exits(2).says("--allow-inventory-commands");
    assert!(!project.path("ran").exists());
    validate("--allow-inventory-commands").succeeds();
    validate("--vault-id dev@keys-client.sh").succeeds();
    validate("--vault-id other@keys-client.sh").exits(2).says("is empty");
}

#[test]
fn vaulted_files_and_values_reach_a_host_and_no_report_or_saved_plan() {
    let lab = Lab::light(&["n1"]);
    lab.write("password", "first");
    lab.write("key", "sesame-1\n");
    lab.write("key.j2", "sesame-{{ 1 + 1 }}\n");
    lab.write("group_vars/all.yml", "word: sesame-3");
    let vault = |arguments: &str| {
        ansible(&lab, "ansible-vault", &format!("{arguments} --vault-password-file password"))
            .stdout
    };
    vault("encrypt key key.j2 group_vars/all.yml");
    lab.write("host_vars/n1.yml", vault("encrypt_string -n other sesame-4"));
    lab.write(
        "site.yml",
        play(
            "  - copy: { src: key, dest: /tmp/1 }
  - template: { src: key.j2, dest: /tmp/2 }
  - copy: { content: '{{ word }} {{ other }}', dest: /tmp/3 }
",
        ),
    );
    lab.enlist("plan site.yml -v --vault-id password --out saved").succeeds().never_says("sesame");
    lab.enlist("apply --plan saved --yes -v --log log --vault-id password")
        .succeeds()
        .never_says("sesame");
    assert_eq!(lab.on("n1", "cat /tmp/1 /tmp/2 /tmp/3"), "sesame-1\nsesame-2\nsesame-3 sesame-4");
    for file in ["saved", "log"] {
        assert!(!std::fs::read_to_string(lab.path(file)).unwrap().contains("sesame"));
    }
}
