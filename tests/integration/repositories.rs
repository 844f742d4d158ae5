//! Repositories and keys on hosts with a past, with the real apt and rpm, and real signatures.

use crate::support::{Lab, Ran, play};

const REPOSITORY: &str = "http://198.18.0.1/site/v1.34/deb/";
const SOURCES: &str = "/etc/apt/sources.list.d";
const KEYRING: &str = "/etc/apt/keyrings/kubernetes-v1.34.asc";
const SITE: &str = "- {hosts: all, tasks: [{use: kubernetes-packages, with: {version: 1.34.3}}]}";

/// Makes the key `expired`, the same key `extended`, and `other`, which has the same name. The
/// repository's packages are empty but for a unit, and it was signed before the key expired.
const MAKE_SITE: &str = r#"export GNUPGHOME=$PWD/gnupg; mkdir -m 700 gnupg; trap 'gpgconf --kill all' EXIT
site=$PWD/lab/www/site; repo=$site/v1.34/deb; mkdir -p $repo
gpg='gpg --batch --passphrase= --pinentry-mode loopback'; then="$gpg --faked-system-time 20200101T000000!"
$then --quick-generate-key 'Site <site@example.test>' rsa2048 sign 2021-01-01
key=$($gpg --list-keys --with-colons | awk -F: '$1 == "fpr" { print $10 }')
for name in kubelet kubeadm; do
    mkdir -p $name/DEBIAN $name/lib/systemd/system
    printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n' >$name/lib/systemd/system/$name.service
    printf '%s\n' "Package: $name" 'Version: 1.34.3-1.1' 'Architecture: all' \
        'Maintainer: Lab <lab@example.test>' 'Description: A test' >$name/DEBIAN/control
    chmod -R u=rwX,go=rX $name; dpkg-deb --root-owner-group --build $name $repo >&2
done
(cd $repo; apt-ftparchive packages . >Packages; release=$(apt-ftparchive release .); echo "$release" >Release)
$then --clearsign --output $repo/InRelease $repo/Release
$gpg --armor --export $key >$site/expired.asc
$gpg --export $key >$site/expired.gpg
$gpg --quick-set-expire $key never
$gpg --armor --export $key | tee $repo/Release.key >$site/extended.asc
$gpg --export $key >$site/extended.gpg
$gpg --armor --export-secret-keys $key >secret.asc
$gpg --yes --quick-generate-key 'Site <site@example.test>' rsa2048 sign never
$gpg --armor --export $($gpg --list-keys --with-colons | awk -F: '$1 == "fpr" { print $10 }' | grep -v $key) >$site/other.asc
printf %s $key"#;

/// A lab whose host `h` is pointed at a repository of this test's own.
struct Site {
    lab: Lab,
    fingerprint: String,
}

impl Site {
    fn new(kind: &str, arguments: &[&str]) -> Self {
        let lab = Lab::of(kind, arguments);
        let fingerprint = Ran::of(lab.command("sh").args(["-ec", MAKE_SITE])).succeeds().stdout;
        let site = Self { lab, fingerprint };
        site.set("");
        site
    }

    fn set(&self, variables: &str) {
        let inventory = format!("[all.hosts.h]\nkubernetes_repo_url = '{REPOSITORY}'\n{variables}");
        self.lab.write("inventory.toml", inventory);
    }

    fn key(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.lab.path(&format!("lab/www/site/{name}"))).unwrap()
    }

    fn serve(&self, key: &str, version: &str) {
        self.lab.write(&format!("lab/www/site/{version}/deb/Release.key"), self.key(key));
    }

    fn has_in(&self, path: &str, key: &str) -> bool {
        let expected = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, self.key(key));
        self.lab.on("h", &format!("base64 -w0 {path}")) == expected
    }

    fn start_over(&self) {
        self.lab.on(
            "h",
            &format!(
                "dpkg --purge --force-hold kubelet kubeadm
            rm -rf {SOURCES}/* /etc/apt/keyrings/* /var/lib/enlist /var/lib/apt/lists/*_site_*"
            ),
        );
    }

    #[track_caller]
    fn apt_has_no_complaint(&self) {
        self.lab.try_on("h", "apt-get update").succeeds().never_says("W:").never_says("Err:");
    }

    /// Saves a plan, which writes nothing, applies it, and finds nothing left to do.
    #[track_caller]
    fn installs(&self) -> Ran {
        let (lab, before) = (&self.lab, self.lab.changes("h"));
        lab.write("site.yml", SITE);
        let plan = lab.enlist("plan site.yml --out saved.json").succeeds();
        assert_eq!(lab.changes("h"), before);
        lab.bare(".", "apply --plan saved.json --yes").succeeds();
        lab.plan(SITE).succeeds().counts("h", "changed=0 unknown=0");
        lab.on("h", "dpkg -s kubelet");
        self.apt_has_no_complaint();
        plan
    }

    /// Prints what `doctor` finds, or what `preflight` refuses.
    fn faults(&self, stage: &str) -> Ran {
        let cluster = "{flavour: kubeadm, version: 1.34.3, network_plugins: [], pod_subnets: []}";
        let tasks = format!(
            "[{{use: host-checks, with: {{stage: {stage}, cluster: {cluster}}}}}, debug: {{var: host_faults}}]"
        );
        self.lab.plan(&format!("- {{hosts: all, tasks: {tasks}}}")).succeeds()
    }

    /// Fails, and leaves apt's files as they were.
    #[track_caller]
    fn refuses(&self) -> Ran {
        let files = || self.lab.on("h", "find /etc/apt -type f | sort | xargs sha256sum");
        let (before, ran) = (files(), self.lab.apply(SITE).exits(1));
        assert_eq!(files(), before);
        ran
    }
}

fn stanza(uris: &str, rest: &str) -> String {
    format!("Types: deb\nURIs: {uris}\nSuites: /\n{rest}\n")
}

#[test]
fn apt_keeps_working_whatever_entry_the_host_has_for_the_repository() {
    let site = Site::new("full", &["h"]);
    let (lab, theirs) = (&site.lab, "/etc/apt/keyrings/theirs.gpg");
    let (sources, list) = (format!("{SOURCES}/k8s.sources"), format!("{SOURCES}/k8s.list"));
    let signed = stanza(REPOSITORY.trim_end_matches('/'), &format!("Signed-By: {theirs}"));

    // Its own entry is used as it is, and a conflicting file of an earlier run goes.
    lab.put("h", theirs, site.key("extended.gpg"));
    lab.put("h", &sources, &signed);
    site.faults("doctor").says("repository-listed").says(&sources);
    site.faults("preflight").never_says(&sources);
    let ours = format!("deb [signed-by={KEYRING}] {REPOSITORY} /");
    lab.put("h", &format!("{SOURCES}/kubernetes.list"), ours);
    lab.try_on("h", "apt-get update").exits(100).says("Conflicting values");
    for stage in ["preflight", "doctor"] {
        site.faults(stage).says(&format!("{SOURCES}/kubernetes.list and {sources}: Conflicting"));
    }
    site.installs().says("remove /etc/apt/sources.list.d/kubernetes.list");
    assert_eq!(lab.on("h", &format!("cat {SOURCES}/*")), signed.trim());

    // Its own keyring is renewed, in the form that it has.
    site.start_over();
    lab.put("h", theirs, site.key("expired.gpg"));
    lab.put("h", &list, format!("deb [arch=amd64,arm64 signed-by={theirs}] {REPOSITORY} /\n"));
    site.installs().says("expired on 2021-01-01");
    assert!(site.has_in(theirs, "extended.gpg"));

    // An entry that checks no signature, or cannot, is turned off until the change is undone.
    site.start_over();
    let unsigned = format!("deb [trusted=yes] {REPOSITORY} /\n");
    lab.put("h", &sources, &signed);
    lab.put("h", &list, &unsigned);
    site.installs().says("k8s.sources").says("k8s.list");
    assert_eq!(
        lab.on("h", &format!("grep -lv '^#' {SOURCES}/*")),
        format!("{SOURCES}/kubernetes.list")
    );
    lab.apply(&play("  - undo: {part: files, all: true}")).succeeds();
    assert_eq!(lab.on("h", &format!("cat {SOURCES}/*")), (unsigned + &signed).trim());

    site.start_over();
    let two = format!("{REPOSITORY} http://198.18.0.1/debian/");
    lab.put("h", &sources, stanza(&two, "Trusted: yes"));
    site.faults("preflight").says(&sources).says("Take it out of the stanza");
    site.refuses().says(&format!("{sources} lists this repository"));
    let line = play(&format!("  - apt_repository: {{repo: 'deb {REPOSITORY} /'}}"));
    lab.plan(&line).exits(1).says(&format!("{sources} lists this repository"));

    // A line whose options change replaces its older self.
    site.start_over();
    let line = line.replace("{repo:", "{update_cache: false, repo:");
    lab.put("h", theirs, site.key("extended.gpg"));
    for options in
        [format!("signed-by={theirs}"), "trusted=yes".into(), format!("signed-by={theirs}")]
    {
        lab.apply(&line.replace("deb ", &format!("deb [{options}] "))).succeeds();
    }
    site.apt_has_no_complaint();
}

#[test]
fn an_apt_key_is_renewed_only_by_a_copy_with_its_fingerprint() {
    let site = Site::new("full", &["h"]);
    let lab = &site.lab;
    let expiry = format!("the key {} expired on 2021-01-01", site.fingerprint);

    site.serve("expired.asc", "v1.34");
    site.serve("other.asc", "v1.35");
    site.refuses().says(&expiry).says("no newer copy").says("EXPKEYSIG");
    site.apt_has_no_complaint();

    // The repository of an ended version keeps its old copy, and a later one has the new.
    site.serve("extended.asc", "v1.36");
    site.serve("other.asc", "v1.37");
    site.installs();
    assert!(site.has_in(KEYRING, "extended.asc"));

    // The key expires on a host that has it.
    site.faults("doctor").never_says("repository-");
    lab.put("h", KEYRING, site.key("expired.asc"));
    site.faults("doctor").says("repository-key").says(&format!("{KEYRING}: {expiry}"));
    lab.on("h", "dpkg --purge --force-hold kubelet; rm /var/lib/apt/lists/*_site_*");
    lab.apply(&play("  - apt: {name: kubelet, update_cache: true}"))
        .exits(1)
        .says("signing key has expired");
    site.serve("other.asc", "v1.34");
    site.refuses().says(&expiry).says("another fingerprint");
    site.serve("extended.asc", "v1.34");
    site.installs().says(&expiry);
    assert!(site.has_in(KEYRING, "extended.asc"));

    // A new URL is fetched, and its key must be the one that signs the repository.
    site.set("kubernetes_repo_key_url = 'http://198.18.0.1/site/other.asc'");
    site.refuses().says("not in its keyring");
    let fetch =
        format!("  - apt_keyring: {{url: 'http://198.18.0.1/site/other.asc', path: {KEYRING}}}");
    lab.apply(&play(&fetch)).succeeds().says(&site.fingerprint).says("from the new URL");
    site.set("kubernetes_repo_key_url = 'http://198.18.0.1/site/extended.asc'");
    site.faults("doctor").says("it came from another URL");
    site.installs();
    assert!(site.has_in(KEYRING, "extended.asc"));

    // Nothing says that a key which someone else put there should go.
    lab.put("h", KEYRING, site.key("other.asc"));
    site.refuses().says(KEYRING).says("delete that keyring");

    site.start_over();
    for file in ["InRelease", "Release"] {
        std::fs::remove_file(lab.path(&format!("lab/www/site/v1.34/deb/{file}"))).unwrap();
        site.refuses().says("apt refuses the repository");
    }
}

#[test]
fn rpm_gets_the_newer_copy_of_an_expired_key_and_no_unsigned_twin_is_used() {
    let site = Site::new("light", &["--dnf", "h"]);
    let lab = &site.lab;
    lab.put("h", "/root/secret.asc", lab.read("secret.asc"));
    lab.put("h", "/root/expired.asc", site.key("expired.asc"));
    lab.on("h", "apt-get update; apt-get install -y --no-install-recommends curl gnupg createrepo-c
        mkdir /srv/repo; cd /srv/repo; curl -fsSO http://198.18.0.1/rpm/noarch/lab-tool-1.0-1.noarch.rpm
        gpg --batch --import /root/secret.asc; rpmsign -D '__gpg /usr/bin/gpg' -D '_gpg_name Site' --addsign *.rpm
        gpgconf --kill all; createrepo_c .; rpm --import /root/expired.asc
        cd /etc/yum.repos.d; rm lab.repo
        printf '[site]\\nname=Old\\nbaseurl=file:///gone\\nskip_if_unavailable=0\\n' >a.repo
        printf '[twin]\\nname=Twin\\nbaseurl=file:///srv/repo/\\ngpgcheck=0\\n' >b.repo");
    let playbook = play(&format!(
        "  - yum_repository: {{name: site, description: Site, baseurl: 'file:///srv/repo', gpgcheck: true,
      gpgkey: '{REPOSITORY}Release.key', exclusive: true, renew_keys: true}}
  - dnf: {{name: lab-tool}}"
    ));
    let ends = "rpm -q --qf '%{DESCRIPTION}' gpg-pubkey | gpg --show-keys --with-colons |
        awk -F: '$1 == \"pub\" { print $2 }'";
    assert_eq!(lab.on("h", ends), "e");
    lab.on(
        "h",
        "rm /etc/os-release; echo ID=rhel >/etc/os-release; cd /etc/yum.repos.d; cp a.repo c.repo",
    );
    site.faults("doctor").says("expired on 2021-01-01").says("a.repo has [site] too");

    site.serve("other.asc", "v1.34");
    lab.apply(&playbook).exits(1).says("another fingerprint").says("rpm --erase gpg-pubkey-");
    site.serve("expired.asc", "v1.34");
    lab.plan(&playbook).succeeds().says("expired on 2021-01-01").says("no newer copy");

    site.serve("extended.asc", "v1.35");
    let before = lab.changes("h");
    lab.plan(&playbook).succeeds().says("replace the expired key").says("a.repo");
    assert_eq!(lab.changes("h"), before);
    lab.apply(&playbook).succeeds();
    lab.plan(&playbook).succeeds().counts("h", "changed=0");
    assert_eq!(lab.on("h", ends), "-");
    assert_eq!(
        lab.on("h", "lab-tool; dnf -q repolist | awk 'NR > 1 { print $1 }'"),
        "lab-tool 1.0\nsite"
    );

    lab.on("h", "rpm --erase gpg-pubkey; rpm --import /root/expired.asc");
    let import = play("  - rpm_key: {key: 'http://198.18.0.1/site/extended.asc'}");
    lab.apply(&import).succeeds().counts("h", "changed=1");
    lab.apply(&import).succeeds().counts("h", "changed=0");
    assert_eq!(lab.on("h", ends), "-");
}

mod slow {
    use sha2::{Digest, Sha256};

    use super::*;

    /// Signs the repository as the Open Build Service did. gpg no longer writes this format, so
    /// its agent signs the digest, and the packet is put together here.
    fn sign_in_version_3(site: &Site) {
        const FOLDER: &str = "lab/www/site/v1.34/deb";
        let lab = &site.lab;
        let now = u32::try_from(jiff::Timestamp::now().as_second()).unwrap().to_be_bytes();
        let signed = [&[0], &now[..]].concat();
        let release = lab.read(&format!("{FOLDER}/Release"));
        let digest = Sha256::digest([release.as_bytes(), &signed].concat());
        let gpg = |script: String| {
            let start = "export GNUPGHOME=$PWD/gnupg; trap 'gpgconf --kill all' EXIT";
            Ran::of(lab.command("sh").args(["-ec", &format!("{start}; {script}")])).succeeds()
        };
        gpg(format!(
            "grip=$(gpg -k --with-keygrip {} | sed -n 's/.*Keygrip = //p'); rm {FOLDER}/InRelease
            gpg-connect-agent '/datafile value' \"SIGKEY $grip\" 'SETHASH --hash=sha256 {}' PKSIGN /bye",
            site.fingerprint,
            hex::encode(digest)
        ));
        // It has the form `(7:sig-val(3:rsa(1:s256:BYTES)))`.
        let expression = std::fs::read(lab.path("value")).unwrap();
        let value = expression.splitn(5, |byte| *byte == b':').last().unwrap();
        let value = value.strip_suffix(b")))").unwrap();
        let value = &value[value.iter().position(|byte| *byte != 0).unwrap()..];
        let bits = (value.len() as u16 * 8 - value[0].leading_zeros() as u16).to_be_bytes();
        let key_id = hex::decode(&site.fingerprint[24..]).unwrap();
        let body = [&[3, 5], &signed[..], &key_id, &[1, 8], &digest[..2], &bits, value].concat();
        lab.write("v3.sig", [&[0x89], &(body.len() as u16).to_be_bytes()[..], &body].concat());
        gpg(format!(
            "gpg --enarmor <v3.sig | sed 's/ARMORED FILE/SIGNATURE/' >{FOLDER}/Release.gpg
            gpg --verify {FOLDER}/Release.gpg {FOLDER}/Release"
        ));
    }

    #[test]
    fn debian_13_explains_a_v3_signature_and_keeps_its_apt_working() {
        let site = Site::new("light", &["--debian-13", "h"]);
        sign_in_version_3(&site);
        site.refuses().says("has a v3 signature").says("Signature Packet v3");
        site.apt_has_no_complaint();

        // A host that fetched the lists before that date still has the signature.
        let signature = site.key("v1.34/deb/Release.gpg");
        site.lab.put("h", "/var/lib/apt/lists/site_InRelease", signature);
        site.faults("doctor").says("site_InRelease: it has a v3 signature");
    }

    const NEWER_PACKAGES: &str = r#"mkdir -p /srv/repo /tmp/p/DEBIAN; cd /srv/repo
for name in containerd hello; do
    printf '%s\n' "Package: $name" 'Version: 99' "Architecture: $(dpkg --print-architecture)" \
        'Maintainer: Lab <lab@example.test>' 'Description: A test' >/tmp/p/DEBIAN/control
    dpkg-deb --build /tmp/p $name.deb >&2
    cat /tmp/p/DEBIAN/control; echo "Filename: ./$name.deb"; echo "Size: $(wc -c <$name.deb)"
    echo "SHA256: $(sha256sum $name.deb | cut -c-64)"; echo
done >Packages
echo 'deb [trusted=yes] copy:/srv/repo /' >/etc/apt/sources.list.d/newer.list
echo 'Unattended-Upgrade::Origins-Pattern { "site=*"; };' >/etc/apt/apt.conf.d/60all; apt-get update"#;

    #[test]
    fn automatic_updates_neither_move_nor_restart_the_runtime() {
        let lab = Lab::of("full", &["--debian-13", "h"]);
        lab.on("h", "apt-get update; apt-get install -y --no-install-recommends unattended-upgrades needrestart hello containerd");
        lab.apply(
            "- {hosts: all, tasks: [{use: container-runtime, with: {cgroup_driver: systemd}}]}",
        )
        .succeeds();
        let process = |unit| lab.on("h", &format!("systemctl show -P MainPID {unit}"));
        let moved =
            || lab.on("h", "dpkg-query -W containerd hello | awk '$2 == 99 { print $1 }' | xargs");
        let (containerd, ssh) = (process("containerd"), process("ssh"));

        lab.on("h", &format!("{NEWER_PACKAGES}; unattended-upgrade"));
        assert_eq!(moved(), "hello");
        lab.on("h", "libc=$(realpath /lib/*/libc.so.6); cp -a $libc $libc.new; mv $libc.new $libc; needrestart -r a");
        assert_eq!((process("containerd"), process("ssh") == ssh), (containerd, false));

        lab.apply(&play(
            "  - undo: {part: files, all: true}\n  - undo: {part: packages, all: true}",
        ))
        .succeeds();
        lab.on("h", "[ ! -e /etc/needrestart/conf.d/enlist.conf ]; unattended-upgrade");
        assert_eq!(moved(), "containerd hello");
    }
}
