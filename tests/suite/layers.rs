//! Bytes flow one way: each folder imports only those before it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{ok, root};

/// Those in one list are siblings, and none imports another.
const FOLDERS: &[&[&str]] = &[
    &["io"],
    &["json", "proto", "symbol"],
    &["native", "profile"],
    &["transform"],
    &["dump", "trace"],
    &["analysis", "read"],
    &["report"],
    &["write"],
    &["view"],
    &["cli"],
    &["fuzz", "lib"],
];
const IN_READ: &[&[&str]] = &[
    &["emit"],
    &["format"],
    &["common"],
    &["formats", "unsupported"],
    &["registry"],
    &["detect"],
    &["load"],
    &["mod"],
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|suffix| suffix == "rs").then(|| path.to_owned())),
    }
}

/// `path` is how the code names a module in `folder`; the files right in it may also say `super`.
fn check(folder: &Path, path: &str, order: &[&[&str]]) {
    let rank = |name: &str| {
        order
            .iter()
            .position(|layer| layer.contains(&name))
            .unwrap_or_else(|| panic!("{name} has no place in the order"))
    };
    let mut imports = 0;
    // Unit tests drive their folder from above.
    for file in sources(folder).into_iter().filter(|file| !file.ends_with("tests.rs")) {
        let inside = file.strip_prefix(folder).unwrap();
        let own = Path::new(inside.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let start = if inside.iter().count() == 1 && own != "mod" { format!("(?:{path}|super)") } else { path.into() };
        for import in
            Regex::new(&format!(r"\b{start}::([a-z_]+)")).unwrap().captures_iter(&fs::read_to_string(&file).unwrap())
        {
            assert!(&import[1] == own || rank(&import[1]) < rank(own), "{} imports {}", file.display(), &import[0]);
            imports += 1;
        }
    }
    assert!(imports > 50);
}

#[test]
fn each_folder_imports_only_those_before_it() {
    check(&root().join("src"), "crate", FOLDERS);
}

#[test]
fn reading_has_no_circle_of_imports() {
    check(&root().join("src/read"), "crate::read", IN_READ);
}

#[test]
fn no_reader_can_see_a_choice_of_the_user() {
    let choices =
        Regex::new(r"\b(Selection|Select|Naming|Namer|Steps|Window|NameStyle::Short|Root|Rank|Stages)\b").unwrap();
    for file in [sources(&root().join("src/read/formats")), sources(&root().join("src/read/common"))].concat() {
        let text = fs::read_to_string(&file).unwrap();
        let mut code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        assert_eq!(code.find(|line| choices.is_match(line)), None, "{}", file.display());
    }
}

#[test]
fn no_flag_of_ours_is_spelt_below_cli() {
    let tools = sources(&root().join("bin"));
    let help =
        String::from_iter(tools.iter().map(|tool| ok(&format!("{} --help", tool.file_stem().unwrap().display()), "")));
    let flag = Regex::new(r"--[a-z][a-z-]+").unwrap();
    let ours = BTreeSet::from_iter(flag.find_iter(&help).map(|flag| flag.as_str()));
    assert!(ours.contains("--metric"));
    // Other programs' commands stand in backticks.
    let comment_or_command = Regex::new(r"//.*|`[^`\n]*`|(?s)#\[cfg\(test\)\].*").unwrap();
    for file in sources(&root().join("src")) {
        if !file.starts_with(root().join("src/cli")) && !file.ends_with("tests.rs") && !file.ends_with("fuzz.rs") {
            let text = fs::read_to_string(&file).unwrap();
            let code = comment_or_command.replace_all(&text, "");
            assert_eq!(flag.find_iter(&code).find(|flag| ours.contains(flag.as_str())), None, "{}", file.display());
        }
    }
}
