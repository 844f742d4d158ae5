//! A check that some words are absent would pass for ever once the message was reworded.

use fancy_regex::Regex;

/// The text of each file that matches, without the comments of its Rust.
fn texts(pattern: &str) -> Vec<(String, String)> {
    let comment_or_break = Regex::new(r"(?m)^\s*//(?!/).*$|\\\n\s*").unwrap();
    let paths = glob::glob(&format!("{}/{pattern}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let read = |path: std::path::PathBuf| {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        (path.display().to_string(), comment_or_break.replace_all(&text, "").into_owned())
    };
    paths.map(Result::unwrap).filter(|path| path.is_file()).map(read).collect()
}

/// The words must be the product's, or stand elsewhere in a test: as a planted value, or in a
/// check that they are printed, which fails when they are reworded.
#[test]
fn offline_each_never_says_names_words_that_can_be_printed() {
    let check = Regex::new(r#"\.never_says\(\s*r?"((?:[^"\\]|\\.)*)""#).unwrap();
    let tests = texts("tests/integration/**/*.rs");
    let product = ["src/**/*", "templates/**/*", "playbooks/*", "tests/snapshots/*.snap"];
    let product = product.into_iter().flat_map(texts).map(|(path, text)| {
        // A doc comment is printed only as help, which the snapshots have.
        let is_code = |line: &&str| !(path.ends_with(".rs") && line.trim().starts_with("///"));
        text.lines().filter(is_code).collect::<Vec<_>>().join("\n")
    });
    let planted = tests.iter().map(|(_, text)| check.replace_all(text, "").into_owned());
    let known: String = product.chain(planted).collect();

    let (mut count, mut stale) = (0, Vec::new());
    for (path, text) in &tests {
        for words in check.captures_iter(text).map(|found| found.unwrap().get(1).unwrap().as_str())
        {
            count += 1;
            stale.extend((!known.contains(words)).then(|| format!("{path}: {words}")));
        }
    }
    assert!(count > 40, "only {count} checks were found");
    assert_eq!(stale, [""; 0], "nothing prints these words, so their checks cannot fail");
}
