//! The modules that run git, crontab and unzip, on a host that has something to lose.

mod slow {
    use crate::support::{Lab, packages, play};

    const PAST: &str = r#"cd /srv; mkdir logs odd out; touch logs/a.log "odd/$(printf 'new\nline')"
        python3 -m zipfile -c whole.zip /etc/passwd; head -c 200 whole.zip >cut.zip
        git config --global user.email lab@example.test; git config --global user.name Lab
        git init -qb main up; echo 1 >up/f; git -C up add f; git -C up commit -qm 1
        git clone -q file:///srv/up co
        printf '%s\n' '#Ansible: lost' '#Ansible: backup' '0 1 * * * /bin/backup' | crontab -"#;

    #[test]
    fn nothing_is_lost_or_shown_that_the_plan_does_not_name() {
        let lab = Lab::of("light", &["--python", "h"]);
        packages::install(&lab, &["h"], &["cron", "git", "unzip"]);
        lab.on("h", PAST);
        let run = |command: &str, task: &str| {
            lab.write("site.yml", play(&format!("  - {task}")));
            lab.enlist(&format!("{command} site.yml"))
        };
        let apply = |task: &str| run("apply --yes -v", task);

        apply("find: {paths: /srv/logs, patterns: ''}").succeeds().says("found 0");
        apply("find: {paths: /srv/logs, patterns: []}").succeeds().says("found 1");
        apply("find: {paths: /srv/odd}").exits(1).says("line break");
        apply("unarchive: {src: /srv/cut.zip, dest: /srv/out, remote_src: true}")
            .exits(1)
            .says("damaged");
        run("plan --detailed-exitcode", "uri: {url: 'http://127.0.0.1:1/a', method: DELETE}")
            .exits(3);

        run("plan", "cron: {name: backup, job: /bin/other}").succeeds().says("replace `backup`");
        apply("cron: {name: lost, state: absent}").succeeds();
        assert_eq!(lab.on("h", "crontab -l"), "#Ansible: backup\n0 1 * * * /bin/backup");
        let variable = "cron: {name: DB_PASSWORD, env: true, job: open-sesame}";
        run("plan --out saved.plan", variable).succeeds().never_says("sesame");

        let git = "git: {repo: /srv/up, dest: /srv/co, version: main}";
        let commit = |folder: &str, file: &str| {
            lab.on(
                "h",
                &format!("cd /srv/{folder}; echo new >{file}; git add .; git commit -qm {file}"),
            );
        };
        commit("up", "local.conf");
        run("plan --out git.plan", git)
            .succeeds()
            .says(&lab.on("h", "git -C /srv/up rev-parse HEAD"));
        commit("up", "unreviewed");
        assert_ne!(lab.enlist("apply --plan git.plan --yes").status, 0);
        lab.on("h", "test ! -e /srv/co/unreviewed; echo mine >/srv/co/local.conf");
        apply(git).exits(1).says("local.conf");
        assert_eq!(lab.on("h", "cat /srv/co/local.conf; rm /srv/co/local.conf"), "mine");
        commit("co", "hotfix");
        apply(git).exits(1).says("unpushed commits");
        apply(&git.replace('}', ", force: true}")).succeeds();
        assert_eq!(lab.on("h", "ls /srv/co | xargs"), "f local.conf unreviewed");
    }
}
