last: b
