#!/bin/sh
mkdir -p /srv/wheels /srv/repo /srv/part
cd /tmp || exit
for release in first-1.0 first-2.0 second-1.0 third-1.0; do
    name=${release%-*} info=$release.dist-info
    mkdir "$info"
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' "$name" "${release#*-}" >"$info/METADATA"
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >"$info/WHEEL"
    touch "$info/RECORD" "$name.py"
    python3 -m zipfile -c "/srv/wheels/$release-py3-none-any.whl" "$info" "$name.py"
done
printf '[global]\nno-index = true\nfind-links = /srv/wheels\n' >/etc/pip.conf
printf '# mine\nsecond==1.0\n' >/srv/requirements.txt
# An environment that borrows the system's pip is much quicker to make.
cat >/usr/local/bin/make-environment <<'END'
#!/bin/sh
for folder do :; done
python3 -m venv --without-pip --system-site-packages "$folder" || exit
printf '#!/bin/sh\nexec %s/bin/python -m pip "$@"\n' "$folder" >"$folder/bin/pip"
chmod +x "$folder/bin/pip"
END
chmod +x /usr/local/bin/make-environment

export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z
git config --system user.name Lab
git config --system user.email lab@example.test
git config --system protocol.file.allow always
commit() { echo "$1" >file && git add . && git commit -qm "$1"; }
cd /srv/part && git init -qb main && commit part
cd /srv/repo && git init -qb main && commit one
git tag -am 'The first' v1
git clone -q /srv/repo /srv/behind
git clone -q /srv/repo /srv/edited
git clone -q /srv/repo /srv/frozen
echo mine >/srv/edited/file
git checkout -qb next && git submodule -q add /srv/part part && commit three
git checkout -q main && rm -rf part && commit two

printf '# mine\n5 5 * * * known\n#Ansible: old\n* * * * * old\n#Ansible: moved\n1 1 * * * moved\n' | crontab -
printf '#Ansible: last\n* * * * * root last\n' >/etc/cron.d/emptied
