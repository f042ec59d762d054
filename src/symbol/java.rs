//! The JVM numbers the classes that it generates, and the numbers differ from run to run.

use std::borrow::Cow;

use bstr::ByteSlice;

/// Each is followed by a serial number.
const NUMBERED: [&str; 5] = [
    "$$Lambda$",
    "GeneratedMethodAccessor",
    "GeneratedConstructorAccessor",
    "GeneratedSerializationConstructorAccessor",
    "$Proxy",
];

/// `db.Log$$Lambda`, of `db.Log$$Lambda$12/0x0000000800c01234`.
pub fn class_without_serial(mut class: &[u8]) -> Cow<'_, [u8]> {
    // No name in Java's own language starts with a digit.
    while let Some(at) = class.rfind_byteset("./+").filter(|&at| class.get(at + 1).is_some_and(u8::is_ascii_digit)) {
        class = &class[..at];
    }
    let stem = without_digits(class);
    if stem.len() == class.len() || !NUMBERED.iter().any(|numbered| is_named(stem, numbered)) {
        return Cow::Borrowed(class);
    }
    // Each class loader's proxies are in a numbered package too, such as `jdk.proxy2`.
    match stem.strip_suffix(b".$Proxy").map(without_digits) {
        Some(package) if package.ends_with(b"jdk.proxy") => Cow::Owned([package, b".$Proxy"].concat()),
        _ => Cow::Borrowed(stem.strip_suffix(b"$").unwrap_or(stem)),
    }
}

/// The same for `Class.method`.
pub fn method_without_serial(name: &[u8]) -> Cow<'_, [u8]> {
    let Some((class, method)) = name.rsplit_once_str(".") else { return Cow::Borrowed(name) };
    match class_without_serial(class) {
        stable if stable == class => Cow::Borrowed(name),
        stable => Cow::Owned([&stable, &b"."[..], method].concat()),
    }
}

fn without_digits(text: &[u8]) -> &[u8] {
    text.trim_end_with(|digit| digit.is_ascii_digit())
}

/// A lambda's class starts with that of its host, and the others stand alone in their package.
fn is_named(class: &[u8], name: &str) -> bool {
    class
        .strip_suffix(name.as_bytes())
        .is_some_and(|before| name.starts_with("$$") || matches!(before, [] | [.., b'.']))
}
