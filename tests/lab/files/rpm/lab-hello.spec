Name: lab-hello
Version: %{lab_version}
Release: 1
Summary: A package that comes in two versions
License: MIT
BuildArch: noarch
AutoReqProv: no

%description
A package that comes in two versions.

%install
mkdir -p %{buildroot}/usr/bin
printf '#!/bin/sh\necho %{name} %{version}\n' >%{buildroot}/usr/bin/%{name}

%files
%attr(755, root, root) /usr/bin/%{name}
