Name: lab-tool
Version: 1.0
Release: 1
Summary: A package that comes in one version
License: MIT
BuildArch: noarch
AutoReqProv: no

%description
A package that comes in one version.

%install
mkdir -p %{buildroot}/usr/bin
printf '#!/bin/sh\necho %{name} %{version}\n' >%{buildroot}/usr/bin/%{name}

%files
%attr(755, root, root) /usr/bin/%{name}
