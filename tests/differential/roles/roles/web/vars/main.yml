under_vars: role
port_name: role
