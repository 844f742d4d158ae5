imported_default: seen before its import
