//! The README and the manual show real commands, with their real output.

use std::fs;

use crate::support::{root, run_in};

/// The text of each fenced block of one kind.
fn blocks<'a>(page: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(kind)?.strip_prefix('\n'))
}

fn checkout() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(root().join("samples"), folder.path().join("samples")).unwrap();
    folder
}

#[test]
fn console_blocks_print_what_they_show() {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut commands = 0;
    for page in
        docs.filter(|path| path.extension().is_some_and(|suffix| suffix == "md")).chain([root().join("README.md")])
    {
        let (text, folder) = (fs::read_to_string(&page).unwrap(), checkout());
        for block in blocks(&text, "console") {
            for example in format!("\n{}", block.trim_end()).split("\n$ ").skip(1) {
                let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
                let run = run_in(&format!("exec 2>&1; {command}"), "", folder.path());
                let printed: Vec<&str> = run.out.lines().map(str::trim_end).collect();
                assert_eq!(printed.join("\n"), shown, "{}: {command}", page.display());
                commands += 1;
            }
        }
    }
    assert!(commands >= 10);
}

#[test]
fn the_readmes_install_command_draws_the_graph_that_it_shows() {
    let (readme, folder) = (fs::read_to_string(root().join("README.md")).unwrap(), checkout());
    // The tools under test stand in for those that it installs.
    let pipeline = blocks(&readme, "sh").find_map(|it| it.strip_prefix("cargo install --locked --path . &&")).unwrap();
    assert_eq!(run_in(pipeline, "", folder.path()).status, 0);
    assert!(fs::read(folder.path().join("cpu.svg")).unwrap() == fs::read(root().join("docs/cpu.svg")).unwrap());
}
