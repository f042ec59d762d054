//! Joins the JavaScript modules in `page/` into the one script of an SVG.
//!
//! An SVG that stands alone cannot import modules, and building the tools must not need a bundler. So the modules
//! share one scope here: each `import` is dropped, and no two modules may declare the same name.

use crate::io::{Output, Result};

const STYLE: &str = include_str!("page/page.css");
/// A module must follow those whose classes or constants it uses as it loads.
const MODULES: [&str; 15] = [
    include_str!("page/dom.js"),
    include_str!("page/data.js"),
    include_str!("page/boxes.js"),
    include_str!("page/figures.js"),
    include_str!("page/appearance.js"),
    include_str!("page/patterns.js"),
    include_str!("page/matches.js"),
    include_str!("page/address.js"),
    include_str!("page/scene.js"),
    include_str!("page/graph.js"),
    include_str!("page/ranking.js"),
    include_str!("page/page.js"),
    include_str!("page/keys.js"),
    include_str!("page/app.js"),
    include_str!("page/main.js"),
];

/// Writes the script, and the style sheet of the page that it builds.
pub fn write(output: &mut Output) -> Result<()> {
    writeln!(output, "<style>\n{STYLE}</style>")?;
    writeln!(output, "<script><![CDATA[\n(() => {{\n\"use strict\";")?;
    for line in MODULES.into_iter().flat_map(code_lines) {
        writeln!(output, "{line}")?;
    }
    writeln!(output, "}})();\n]]></script>")
}

/// A module's lines without its imports, its `export` keywords, its comments and its indentation. This relies on the
/// formatter, which starts no line of code with `*`.
fn code_lines(module: &str) -> Vec<&str> {
    let mut code = Vec::new();
    let mut is_in_import = false;
    for line in module.lines().map(str::trim_start) {
        if is_in_import || line.starts_with("import ") {
            is_in_import = !line.ends_with(';');
            continue;
        }
        let is_comment = line.starts_with("//") || line.starts_with('*') || line.starts_with("/**");
        if !is_comment && !line.is_empty() {
            code.push(line.strip_prefix("export ").unwrap_or(line));
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use regex::Regex;

    use super::*;

    #[test]
    fn only_the_code_of_a_module_is_kept() {
        let module =
            "// Why.\nimport {\n  a,\n} from \"./a.js\";\n\n/**\n * What.\n */\nexport function f() {\n  a();\n}\n";
        assert_eq!(code_lines(module), ["function f() {", "a();", "}"]);
    }

    #[test]
    fn no_two_modules_declare_one_name() {
        let declaration = Regex::new(r"(?m)^(?:export )?(?:async )?(?:function|class|const|let) (\w+)").unwrap();
        let mut names = HashSet::new();
        for found in MODULES.iter().flat_map(|module| declaration.captures_iter(module)) {
            assert!(names.insert(found[1].to_owned()), "{} is declared twice", &found[1]);
        }
        assert!(names.contains("App"));
    }

    #[test]
    fn no_module_ends_its_element_early() {
        assert!(MODULES.iter().all(|module| !module.contains("]]>") && !module.contains("</script")));
    }
}
