family: Debian
package: "deb for {{ inventory_hostname }}"
