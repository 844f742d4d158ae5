Name: lab-provider
Version: 1.0
Release: 1
Summary: A package that provides a virtual name
License: MIT
BuildArch: noarch
AutoReqProv: no
Provides: lab-virtual

%description
A package that provides a virtual name.

%install
mkdir -p %{buildroot}/usr/bin
printf '#!/bin/sh\necho %{name} %{version}\n' >%{buildroot}/usr/bin/%{name}

%files
%attr(755, root, root) /usr/bin/%{name}
