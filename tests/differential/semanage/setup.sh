#!/bin/sh
# A real policy takes many seconds to build after each change, so this one has only a few types.
mkdir -p /etc/selinux/default/policy /etc/selinux/default/contexts/files /var/lib/selinux
printf 'SELINUX=disabled\nSELINUXTYPE=default\n' >/etc/selinux/config
printf 'module-store = direct\ndisable-genhomedircon = true\n' >/etc/selinux/semanage.conf
range='((s0) (s0))'
{
    echo "(class process (transition dyntransition)) (classorder (process)) (sid kernel) (sidorder (kernel))
(sensitivity s0) (sensitivityorder (s0)) (role object_r) (user system_u) (userrole system_u object_r)
(userlevel system_u (s0)) (userrange system_u $range) (selinuxuserdefault system_u $range) (userprefix system_u user)
(sidcontext kernel (system_u object_r etc_t $range)) (allow etc_t self (process (transition)))
(portcon tcp 22 (system_u object_r ssh_port_t $range)) (portcon tcp 80 (system_u object_r http_port_t $range))
(filecon \"/etc(/.*)?\" any (system_u object_r etc_t $range))"
    for pair in port_type:ssh_port_t port_type:http_port_t file_type:etc_t file_type:web_t device_node:device_t; do
        echo "(type ${pair#*:}) (roletype object_r ${pair#*:}) (typeattributeset ${pair%:*} (${pair#*:}))"
    done
    for attribute in port_type file_type device_node; do
        echo "(typeattribute $attribute) (expandtypeattribute $attribute false)"
    done
} >/tmp/lab.cil
semodule -N -i /tmp/lab.cil
semanage port -N -a -t ssh_port_t -p tcp 2200
semanage fcontext -N -a -t web_t /old
