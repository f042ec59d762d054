//! Java's names of classes, from the form that the JVM uses inside.

use bstr::ByteSlice;

use super::class_without_serial;

/// Spells a class as Java source does: `java.lang.String[]` for `[Ljava/lang/String;`. A hidden class loses the parts
/// that differ from run to run.
pub fn java_name(internal: &[u8]) -> Vec<u8> {
    let element = internal.trim_start_with(|mark| mark == '[');
    let dimensions = internal.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        [b'L', class @ .., b';'] => class,
        b"B" => b"byte",
        b"C" => b"char",
        b"D" => b"double",
        b"F" => b"float",
        b"I" => b"int",
        b"J" => b"long",
        b"S" => b"short",
        b"Z" => b"boolean",
        _ => element,
    };
    [&class_without_serial(&element.replace("/", "."))[..], &b"[]".repeat(dimensions)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_classes_of_each_jdk_have_one_name() {
        for (internal, expected) in [
            ("db/Log$$Lambda$12/0x0000000800c01234/1831932724", "db.Log$$Lambda"),
            ("db/Log$$Lambda$12+0x0000000800c01234.1831932724", "db.Log$$Lambda"),
            ("db.Log$$Lambda.0x000000007f040a18", "db.Log$$Lambda"),
            ("java/lang/invoke/LambdaForm$MH+0x00007f1c.99", "java.lang.invoke.LambdaForm$MH"),
            ("jdk/internal/reflect/GeneratedMethodAccessor17", "jdk.internal.reflect.GeneratedMethodAccessor"),
            ("sun/reflect/GeneratedConstructorAccessor3", "sun.reflect.GeneratedConstructorAccessor"),
            ("jdk/proxy2/$Proxy15", "jdk.proxy.$Proxy"),
            ("com/sun/proxy/$Proxy0", "com.sun.proxy.$Proxy"),
            ("db/Socks$Proxy5", "db.Socks$Proxy5"),
            ("db/Log$1", "db.Log$1"),
            ("[[Ldb/Log;", "db.Log[][]"),
            ("[B", "byte[]"),
            ("B", "B"),
        ] {
            assert_eq!(java_name(internal.as_bytes()).as_bstr(), expected);
        }
    }
}
