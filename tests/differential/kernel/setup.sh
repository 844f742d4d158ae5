#!/bin/sh
# A lab host may load no module, so `modprobe` is a stand-in. It keeps /sys/module, which enlist reads,
# and /proc/modules for Ansible, on whose twin /proc is replaced to that end.
mkdir -p /run/proc "/lib/modules/$(uname -r)" /etc/modules-load.d /etc/modprobe.d
if [ "$(cat /etc/hostname)" = a1 ]; then
    mount --rbind /proc /run/proc
    mount -t tmpfs none /proc
    ln -s /run/proc/* /proc/
    ln -sf /run/modules /proc/modules
    rm /proc/sys
    mkdir /proc/sys
    mount --rbind /run/proc/sys /proc/sys
fi
mount -t tmpfs none /sys/module
echo kernel/inner.ko >"/lib/modules/$(uname -r)/modules.builtin"
cat >/usr/sbin/modprobe <<'END'
#!/bin/sh
case $1 in -n) exit ;; -r) remove=1 && shift ;; esac
[ "$1" != -- ] || shift
if [ "$remove" ]; then rm -r "/sys/module/$1"; else mkdir "/sys/module/$1" && echo "$*" >"/sys/module/$1/initstate"; fi
ls /sys/module | sed 's/$/ 1 0/' >/run/modules
END
chmod +x /usr/sbin/modprobe
modprobe stale
echo stale >/etc/modules-load.d/old.conf

echo 15 >/proc/sys/net/ipv4/tcp_retries2
printf '# mine\nnet.ipv4.ip_default_ttl=60\nnet.ipv4.tcp_retries2=9\n' >/etc/sysctl.conf
printf '# mine\nold /out/old tmpfs defaults 0 0\nlisted /out/listed tmpfs defaults 0 0\n/dev/a swap swap sw 0 0\n/dev/b swap swap sw 0 0\n' >/etc/fstab
mkdir -p /out/old /out/live /etc/selinux/default/policy
mount /out/old
mount -t tmpfs live /out/live
printf '# mine\nSELINUX=permissive\nSELINUXTYPE=default\n' >/etc/selinux/config
iptables -A INPUT -p udp --dport 9 -j DROP
