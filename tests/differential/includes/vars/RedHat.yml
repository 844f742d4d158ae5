package: rpm
