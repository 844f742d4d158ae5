//! Decisions about packages, from listings given as data.

use crate::modules::testing::TestHost;
use crate::remote::Reply;

fn debian(listing: &str) -> TestHost {
    let mut host = TestHost::new();
    host.answer("dpkg-query", Reply::success(listing.replace('|', "\t")));
    host.answer("/proc/locks", Reply::default());
    host
}

#[test]
fn only_what_is_missing_is_installed_and_later_tasks_see_it() {
    let mut host = debian(
        "mawk|amd64|1.3|install ok installed|awk\ntree|amd64|2|deinstall ok config-files|\n",
    );
    let task = "apt: {name: [awk, 'mawk:amd64', tree, 'kubelet=1.34.3-*']}";
    assert_eq!(host.plan(task).unwrap().summary, "install tree, kubelet=1.34.3-*");
    assert!(host.plan(task).unwrap().actions.is_empty());
    assert_eq!(
        host.plan("apt: {name: [awk, 'tr*'], state: absent}").unwrap().summary,
        "remove tree"
    );
}

#[test]
fn a_package_that_the_manager_skipped_is_named() {
    let mut host = TestHost::new();
    host.answer(
        "rpm -qa",
        Reply::success("vim-enhanced\tx86_64\t2:7.4-1\tinstall ok installed\t\n+vim\n"),
    );
    host.round.acted = true;
    assert_eq!(
        host.plan("yum: {name: 'vim,lrzzs'}").unwrap_err(),
        "the package manager reported success, but did not install lrzzs"
    );
}

#[test]
fn a_downgrade_must_be_allowed_and_renews_the_hold() {
    let mut host = debian("kubelet|amd64|1.35.0-1.1|hold ok installed|\n");
    let refusal = host.plan("apt: {name: 'kubelet=1.34.3-*', hold: true}").unwrap_err();
    assert!(refusal.contains("set `allow_downgrade: true`"));
    let task = "apt: {name: 'kubelet=1.34.3-*', hold: true, allow_downgrade: true}";
    assert_eq!(host.plan(task).unwrap().summary, "downgrade to kubelet=1.34.3-*; hold kubelet");
    assert!(host.plan(task).unwrap().actions.is_empty());
}

#[test]
fn a_request_that_cannot_be_checked_is_refused_before_any_connection() {
    for (task, why) in [
        ("package: {name: 'tree*'}", "has a wildcard"),
        ("dnf: {name: 'a;b'}", "is not a valid package name"),
        ("apt: {state: latest}", "has nothing to do"),
        ("apt: {deb: /a.deb, state: absent}", "cannot be used with"),
    ] {
        assert!(TestHost::new().plan(task).unwrap_err().contains(why), "{task}");
    }
}

#[test]
fn a_removal_keeps_to_the_architecture_and_the_version_that_it_names() {
    let host = debian("libc6|amd64|2|install ok installed|\nlibc6|i386|2|install ok installed|\n");
    let mut hosts = [host, TestHost::new()];
    let rpms =
        ["glibc|x86_64|2-1", "glibc|i686|2-1", "kernel|x86_64|3.1-9", "kernel|x86_64|3.1-10"];
    let rpms = rpms.map(|rpm| format!("{rpm}|install ok installed|\n")).concat();
    hosts[1].answer("rpm -qa", Reply::success(rpms.replace('|', "\t")));
    for (host, module, removed, kept) in [
        (0, "apt", "libc6:i386", "libc6:amd64"),
        (1, "dnf", "glibc.i686", "glibc.x86_64"),
        (1, "dnf", "kernel-3.1-9", "kernel-3.1-10"),
    ] {
        let mut plan = |name, state| {
            hosts[host].plan(&format!("{module}: {{name: '{name}', state: {state}}}")).unwrap()
        };
        assert_eq!(plan(removed, "absent").summary, format!("remove {removed}"));
        assert!(plan(removed, "absent").actions.is_empty(), "{removed}");
        assert!(plan(kept, "present").actions.is_empty(), "{kept}");
    }
}

#[test]
fn a_repository_s_password_is_written_and_not_shown() {
    let mut host = TestHost::new();
    let mut diffs = |password: &str| {
        let task = format!(
            "yum_repository: {{name: r, description: R, reposdir: ROOT, mode: '0644', \
             baseurl: 'https://me:{password}@example.test/r'}}"
        );
        format!("{:?}", host.apply(&task).unwrap().diffs)
    };
    let (first, second) = (diffs("hunter2"), diffs("hunter3"));
    assert!(first.contains("baseurl = https://(secret)@example.test/r"), "{first}");
    assert!(second.contains("only a password changes"), "{second}");
    assert!(std::fs::read_to_string(host.path("r.repo")).unwrap().contains("me:hunter3@"));
}

#[test]
fn a_key_s_address_with_a_login_is_refused_where_it_would_show_in_argv() {
    let task = "apt_keyring: {path: /k.asc, url: 'https://me:hunter2@example.test/k'}";
    let refusal = TestHost::new().plan(task).unwrap_err();
    assert!(refusal.contains("process list") && !refusal.contains("hunter2"), "{refusal}");
}
