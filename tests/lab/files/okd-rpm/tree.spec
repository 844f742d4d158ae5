# The files go in as they are, and unpacked fast.
%define __os_install_post %{nil}
%define _build_id_links none
%define _binary_payload w0.ufdio

Name: %{lab_name}
Version: %{lab_version}
Release: 1.el7
Summary: A stand-in for the package of this name
License: MIT
AutoReqProv: no

%description
A stand-in for the package of this name.

%install
mkdir -p %{buildroot}/usr/share/lab
echo %{version} >%{buildroot}/usr/share/lab/%{name}
cp -a %{lab_tree}/. %{buildroot}
find %{buildroot} -type f -printf '/%%P\n' >%{_builddir}/files

%files -f %{_builddir}/files
